//! The commands that need nothing installed in the cluster.

mod documents;
mod pack;
mod show;
mod source;
#[cfg(test)]
mod tests;

use crate::cluster::Reach;
use anyhow::{Context, Result, ensure};
use source::Origin;
use std::{io::Write, process::ExitCode};

#[derive(clap::Subcommand)]
pub enum Task {
    /// Show an application's trackers and resources
    Inspect {
        /// The application, as NAME or NAMESPACE/NAME [default: all]
        application: Option<String>,
        /// Only applications of this namespace
        #[arg(short, long)]
        namespace: Option<String>,
        #[command(flatten)]
        view: View,
    },
    /// Show what deleting a tracker would remove and keep
    Plan {
        /// The tracker's name
        tracker: String,
        #[command(flatten)]
        view: View,
    },
    /// Print a managed tracker for a folder of manifests
    Pack(pack::Options),
}

#[derive(clap::Args)]
pub struct View {
    #[command(flatten)]
    origin: Origin,
    /// The form of the output
    #[arg(short, long, default_value = "text", value_name = "FORMAT")]
    output: show::Format,
}

impl Task {
    pub fn run(self, reach: &Reach) -> ExitCode {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let text = runtime.map_err(Into::into).and_then(|runtime| runtime.block_on(self.text(reach)));
        match text.map(|text| std::io::stdout().write_all(text.as_bytes())) {
            Ok(Err(error)) if error.kind() != std::io::ErrorKind::BrokenPipe => eprintln!("error: {error}"),
            Ok(_) => return ExitCode::SUCCESS,
            Err(error) => eprintln!("error: {error:#}"),
        }
        ExitCode::FAILURE
    }

    async fn text(self, reach: &Reach) -> Result<String> {
        match self {
            Self::Pack(options) => pack::run(&options),
            Self::Inspect { application, namespace, view } => {
                let (namespace, name) = match application.as_deref().and_then(|text| text.split_once('/')) {
                    Some((namespace, name)) => (Some(namespace), Some(name)),
                    None => (namespace.as_deref(), application.as_deref()),
                };
                let fits = |wanted: Option<&str>, found: Option<&String>| {
                    wanted.is_none_or(|it| found.is_some_and(|found| it == found))
                };
                let found = view.origin.reports(reach, |tracker| {
                    let group = tracker.group.as_ref();
                    fits(namespace, group.map(|it| &it.namespace)) && fits(name, group.map(|it| &it.name))
                });
                let found = found.await?;
                ensure!(!found.is_empty() || name.is_none(), "no tracker is labelled with that application");
                Ok(show::trees(&found, view.output))
            }
            Self::Plan { tracker, view } => {
                let found = view.origin.reports(reach, |it| it.name == tracker).await?;
                show::plan(
                    found.first().with_context(|| format!("there is no tracker {tracker}"))?,
                    view.output,
                )
            }
        }
    }
}
