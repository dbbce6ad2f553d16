mod config;
mod server;
mod version;

fn main() -> std::process::ExitCode {
    operator_kit::Operator::new("headscale-operator").kind(server::Servers).run()
}
