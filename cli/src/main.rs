fn main() -> std::process::ExitCode {
    xfer::run()
}
