fn main() -> std::process::ExitCode {
    beehive::cli::main()
}
