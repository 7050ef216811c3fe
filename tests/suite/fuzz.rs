//! The fuzzers' seeds, among them every input that once broke a parser.

#[path = "../fuzz/targets.rs"]
mod targets;

#[test]
fn every_seed_keeps_its_parsers_promises() {
    for (name, target) in targets::ALL {
        let seeds = crate::support::repository().join("tests/fuzz/seeds").join(name);
        for seed in seeds.read_dir().unwrap() {
            let path = seed.unwrap().path();
            println!("{}", path.display());
            target(&std::fs::read(path).unwrap());
        }
    }
}
