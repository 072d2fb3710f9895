fn main() -> std::process::ExitCode {
    reselect::main()
}
