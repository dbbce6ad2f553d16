mod forwarding;
mod helper;
mod hosting;
mod names;
mod ping;
mod proxy;
mod reason;
mod server;
mod version;

use operator_kit::{Operator, pod::IMAGE_VARIABLE};
use std::{env, process::ExitCode};

const NAME: &str = "minikura-operator";

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Minikura")]
struct Settings {
    /// The cluster's DNS domain, for the endpoint of a ClusterIP Service
    #[arg(long, env = "DECKHAND_CLUSTER_DOMAIN", default_value = "cluster.local", value_name = "DOMAIN")]
    cluster_domain: String,
    /// The operator's own image, whose program starts the game in each pod
    #[arg(long = "image", env = IMAGE_VARIABLE, value_name = "IMAGE")]
    own_image: Option<String>,
}

fn main() -> ExitCode {
    if let Some(exit) = helper::run_if_called(env::args_os().collect()) {
        return exit;
    }
    let (operator, settings) = Operator::with_flags::<Settings>(NAME);
    operator.kind(server::Servers(settings.clone())).kind(proxy::Proxies(settings)).run()
}
