#!/bin/sh
# Fetches `tiny` with each real program, none of which is given a setting. $1 goes before PATH.
set -eu
PATH=$1:$PATH
cd "$(mktemp -d)"

echo '{}' >package.json
npm install tiny >/dev/null
node node_modules/tiny

pip install --quiet --target python tiny
python3 python/tiny.py

mkdir src
touch src/lib.rs
printf '[package]\nname = "it"\nedition = "2021"\n[dependencies]\ntiny = "1"\n' >Cargo.toml
cargo fetch --quiet
cat "$HOME"/.cargo/registry/src/*/tiny-1.0.0/src/lib.rs

git clone --quiet https://git.example/tiny.git
cat tiny/file

curl --silent --show-error --location https://git.example/redirect?/hello
node --eval 'fetch("https://git.example/hello").then(it => it.text()).then(it => console.log(" and", it))'
