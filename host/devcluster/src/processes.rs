//! Processes and a folder that don't outlive this process, however it ends.
//!
//! Each is looked after by a shell that waits on a pipe that only this process holds, so even `kill -9` sets it off.

use std::{
    fs::File,
    io,
    os::unix::{fs::PermissionsExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use tempfile::TempDir;

fn on_exit(action: &str, dir: &Path) -> io::Result<Child> {
    let mut shell = Command::new("/bin/sh");
    shell.arg("-c").arg(format!("trap '' HUP INT TERM; read _; {action}")).env("DIR", dir);
    shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0).spawn()
}

/// A private temporary folder.
pub struct Folder {
    sweeper: Child,
    dir: TempDir,
}

impl Folder {
    pub fn new() -> io::Result<Self> {
        let dir =
            tempfile::Builder::new().prefix("operon-dev-").permissions(PermissionsExt::from_mode(0o700)).tempdir()?;
        Ok(Self { sweeper: on_exit(r#"sleep 1; rm -rf "$DIR""#, dir.path())?, dir })
    }

    pub fn path(&self) -> &Path {
        self.dir.path()
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        let _ = self.sweeper.kill();
        let _ = self.sweeper.wait();
    }
}

/// A process group that runs in a folder, and logs there.
pub struct Group {
    /// Leads the group.
    reaper: Child,
    kept: Vec<(&'static str, Child)>,
    dir: PathBuf,
}

impl Group {
    pub fn new(folder: &Folder) -> io::Result<Self> {
        Ok(Self { reaper: on_exit("kill -9 0", folder.path())?, kept: Vec::new(), dir: folder.path().into() })
    }

    pub fn log_path(&self, name: &str) -> PathBuf {
        self.dir.join(format!("{name}.log"))
    }

    pub fn spawn(&self, name: &str, command: &mut Command) -> io::Result<Child> {
        let log = File::options().create(true).append(true).open(self.log_path(name))?;
        command.current_dir(&self.dir).stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        command
            .process_group(self.reaper.id() as i32)
            .spawn()
            .map_err(|error| io::Error::new(error.kind(), format!("can't run {name}: {error}")))
    }

    /// Spawns a process that is meant to run for as long as the group lasts.
    pub fn keep(&mut self, name: &'static str, command: &mut Command) -> io::Result<()> {
        self.kept.push((name, self.spawn(name, command)?));
        Ok(())
    }

    /// Kills the kept process of that name, if there is one.
    pub fn end(&mut self, name: &str) -> io::Result<()> {
        for (_, mut child) in self.kept.extract_if(.., |(kept, _)| *kept == name) {
            child.kill()?;
            child.wait()?;
        }
        Ok(())
    }

    pub fn ended(&mut self) -> Option<&'static str> {
        self.kept.iter_mut().find_map(|(name, child)| (!matches!(child.try_wait(), Ok(None))).then_some(*name))
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        use rustix::process::{Pid, Signal, WaitOptions, kill_process_group, waitpgid};
        let group = Pid::from_child(&self.reaper);
        let _ = kill_process_group(group, Signal::KILL);
        while waitpgid(group, WaitOptions::empty()).is_ok() {}
    }
}
