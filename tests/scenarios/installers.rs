//! The scripts that fill the tool cache, which scenarios call at the same time.

use std::{
    env, fs,
    os::unix::fs::symlink,
    process::{Command, Stdio},
};

use crate::harness::*;

/// Each script, with the program that it calls once for an install.
const SCRIPTS: [(&str, &str); 4] =
    [("tools.sh", "micromamba"), ("node-tools.sh", "npm"), ("venv.sh", "python3"), ("debian.sh", "dpkg")];

fn desk() -> Desk {
    let desk = Desk::new();
    fs::create_dir(desk.path("bin")).unwrap();
    for program in SCRIPTS.map(|(_, program)| program).iter().chain(&["apt-get"]) {
        symlink(repository("tests/scenarios/installer.sh"), desk.path("bin").join(program)).unwrap();
    }
    desk
}

fn install(desk: &Desk, script: &str) -> Command {
    let mut command = Command::new(repository("scripts").join(script));
    command.args(["tool", "package"]).env("DESK", desk.path("")).env("OPERON_CACHE_DIR", desk.path("cache"));
    command.env("PATH", format!("{}:{}", desk.path("bin").display(), env::var("PATH").unwrap()));
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

#[test]
fn callers_at_the_same_time_share_one_install() {
    for (script, program) in SCRIPTS {
        let desk = desk();
        let callers = [(); 3].map(|()| install(&desk, script).spawn().unwrap());
        let folders = callers.map(|caller| Ran::from(caller.wait_with_output().unwrap()).ok());
        assert_eq!(desk.read("calls"), format!("{program}\n"), "{script}");
        assert!(folders.iter().all(|folder| *folder == folders[0]), "{script}: {folders:?}");
    }
}

#[test]
fn a_failed_install_is_tried_again_and_a_finished_one_is_not() {
    for (script, program) in SCRIPTS {
        let desk = desk();
        Ran::of(&mut install(desk.write("broken", ""), script)).failed();
        fs::remove_file(desk.path("broken")).unwrap();
        assert_eq!(Ran::of(&mut install(&desk, script)).ok(), Ran::of(&mut install(&desk, script)).ok());
        assert_eq!(desk.read("calls"), format!("{program}\n").repeat(2), "{script}");
    }
}
