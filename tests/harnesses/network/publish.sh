#!/bin/sh
# Publishes the package `tiny` for npm, pip, cargo and Git into the present folder, which a
# server offers under every name. $1, $2 and $3 are the hosts of npm's, pip's and cargo's files.
set -eu
mkdir -p package simple/tiny tiny-1.0.0.dist-info tiny-1.0.0/src ti/ny crates/tiny/1.0.0

echo '{"name": "tiny", "version": "1.0.0"}' >package/package.json
echo 'console.log("from npm")' >package/index.js
tar czf tiny.tgz package
cat >tiny <<END
{"name": "tiny", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0":
  {"name": "tiny", "version": "1.0.0", "dist": {"tarball": "https://$1/tiny.tgz"}}}}
END

wheel=tiny-1.0.0-py3-none-any.whl
echo 'print("from pip")' >tiny.py
printf 'Metadata-Version: 2.1\nName: tiny\nVersion: 1.0.0\n' >tiny-1.0.0.dist-info/METADATA
printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >tiny-1.0.0.dist-info/WHEEL
touch tiny-1.0.0.dist-info/RECORD
python3 -m zipfile -c $wheel tiny.py tiny-1.0.0.dist-info
echo "<a href=\"https://$2/$wheel\">$wheel</a>" >simple/tiny/index.html

printf '[package]\nname = "tiny"\nversion = "1.0.0"\n' >tiny-1.0.0/Cargo.toml
echo '// from cargo' >tiny-1.0.0/src/lib.rs
tar czf crates/tiny/1.0.0/download tiny-1.0.0
sum=$(sha256sum crates/tiny/1.0.0/download | cut -d ' ' -f 1)
echo "{\"name\":\"tiny\",\"vers\":\"1.0.0\",\"deps\":[],\"features\":{},\"cksum\":\"$sum\"}" >ti/ny/tiny
echo "{\"dl\": \"https://$3/crates\"}" >config.json

git init --quiet source
echo 'from git' >source/file
git -C source add file
git -C source -c user.name=Test -c user.email=test@example.com commit --quiet --message First
git clone --quiet --bare source tiny.git
git -C tiny.git update-server-info
