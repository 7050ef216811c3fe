//! Completions and man pages.

use super::{commands, full_name};
use crate::assert_has;
use crate::support::Computer;

/// What bash offers for the last of `words`.
async fn offered(words: &str) -> String {
    let script = Computer::blank().ok(&["completions", "Bash"]).await;
    let press_tab = format!(
        "{script}\nCOMP_WORDS=({words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
         _beehive beehive \"${{COMP_WORDS[COMP_CWORD]}}\" \"${{COMP_WORDS[COMP_CWORD - 1]}}\"
         printf %s \"${{COMPREPLY[*]}}\""
    );
    let computer = Computer::blank();
    let mut bash = std::process::Command::new("bash");
    let output = bash.arg(computer.write("script", press_tab)).env_clear().output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[tokio::test]
async fn bash_completes_commands_flags_and_values_but_no_helper_process() {
    assert_eq!(offered("beehive p").await, "provider profile plugin");
    assert_eq!(offered("beehive agent st").await, "start stop");
    assert_eq!(offered("beehive export-key --a").await, "--agent");
    assert_eq!(offered("beehive agent add scout --permissions a").await, "allow ask");
}

#[tokio::test]
async fn each_command_gets_a_man_page_before_any_set_up() {
    let computer = Computer::blank();
    computer.ok(&["man", "new folder/man1"]).await;
    let folder = computer.path("new folder/man1");
    assert_eq!(folder.read_dir().unwrap().count(), commands().len());
    for command in commands() {
        let file = folder.join(format!("{}.1", full_name(&command).replace(' ', "-")));
        let page = std::fs::read_to_string(file).unwrap();
        assert_has!(page, ".SH SYNOPSIS", full_name(&command).replace('-', "\\-"));
    }
    assert!(!computer.layout().root().exists());
    let taken = computer.write("a file", "");
    assert_has!(computer.fails(&["man", &taken]).await, "cannot write", "beehive man DIR");
}
