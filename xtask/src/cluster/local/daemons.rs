//! The cluster's long-running programs, each with a log file.

use crate::{
    shell::{Run, wait_for},
    tools::{KUBECTL, Tool},
};
use anyhow::{Context, Result, bail};
use std::{
    fs,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    time::Duration,
};

pub struct Daemons {
    state: PathBuf,
    running: Vec<(Child, PathBuf)>,
}

impl Daemons {
    pub fn new(state: &Path) -> Result<Self> {
        fs::create_dir_all(state.join("logs"))?;
        Ok(Self { state: state.to_owned(), running: Vec::new() })
    }

    /// It runs in the state folder, so `flags` can name files there without spaces getting in the way.
    pub fn start(&mut self, tool: Tool, flags: &str) -> Result<()> {
        self.start_command(tool.command()?.args(flags.split_whitespace()))
    }

    pub fn start_command(&mut self, command: &mut Command) -> Result<()> {
        let name = Path::new(command.get_program()).file_name().unwrap_or_default();
        let log_path = self.state.join("logs").join(name).with_extension("log");
        let log = fs::File::create(&log_path)?;
        command.current_dir(&self.state).stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        let child = without_proxy(command)
            .spawn()
            .with_context(|| format!("could not start {}", log_path.display()))?;
        self.running.push((child, log_path));
        Ok(())
    }

    /// Fails with the last words of any that has ended.
    pub fn check(&mut self) -> Result<()> {
        for (child, log) in &mut self.running {
            if let Some(status) = child.try_wait()? {
                bail!("a program ended ({status}). {}", tail(log));
            }
        }
        Ok(())
    }

    /// Waits until `kubectl` succeeds with these arguments.
    pub fn wait_until(&mut self, arguments: &str) -> Result<()> {
        let waited = wait_for(arguments, Duration::from_secs(120), || {
            self.check()?;
            Ok(kubectl(&self.state)?.args(arguments.split(' ')).read().ok().map(drop))
        });
        waited.with_context(|| self.running.iter().map(|(_, log)| tail(log)).collect::<String>())
    }
}

pub fn kubectl(state: &Path) -> Result<Command> {
    let mut command = KUBECTL.command()?;
    without_proxy(&mut command).args(["--kubeconfig=kubeconfig", "--cache-dir=cache"]).current_dir(state);
    Ok(command)
}

fn without_proxy(command: &mut Command) -> &mut Command {
    command.env("NO_PROXY", "*").env("no_proxy", "*")
}

fn tail(log: &Path) -> String {
    let text = fs::read_to_string(log).unwrap_or_default();
    let lines: Vec<_> = text.lines().collect();
    format!("{}:\n{}\n", log.display(), lines[lines.len().saturating_sub(8)..].join("\n"))
}

impl Drop for Daemons {
    fn drop(&mut self) {
        for (child, _) in self.running.iter_mut().rev() {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}
