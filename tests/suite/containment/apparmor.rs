//! `doctor --fix`, on a folder that stands in for a system's root. No profile is loaded.

use std::os::unix::fs::{PermissionsExt, symlink};

use beehive::client::AppArmor;

use crate::assert_has;
use crate::support::Computer;

const RESTRICTION: &str = "root/proc/sys/kernel/apparmor_restrict_unprivileged_userns";
const PROFILE: &str = "root/etc/apparmor.d/beehive";

/// A stock Ubuntu whose parser runs `commands`, with Beehive behind a link at `binary`.
fn ubuntu(computer: &Computer, binary: &str, commands: &str) -> AppArmor {
    computer.write(RESTRICTION, "1\n");
    let parser = computer.write("root/usr/sbin/apparmor_parser", format!("#!/bin/sh\n{commands}"));
    std::fs::set_permissions(parser, PermissionsExt::from_mode(0o700)).unwrap();
    let link = computer.path(uuid::Uuid::new_v4().to_string());
    symlink(computer.write(binary, ""), &link).unwrap();
    AppArmor::at(&computer.path("root"), &link).unwrap()
}

#[tokio::test]
async fn the_profile_names_the_real_binary_and_nothing_else() {
    let computer = Computer::blank();
    let apparmor = ubuntu(&computer, "my é/*\"{a,b}\\\n/beehive", r#"echo "$@" > "$0.args""#);
    let installed = apparmor.install_profile().await.unwrap().unwrap();
    assert_eq!(installed.path, computer.path(PROFILE));
    let folder = computer.path("").canonicalize().unwrap();
    let path =
        format!(r"{}/my\x20\xc3\xa9/\x2a\x22\x7ba\x2cb\x7d\x5c\x0a/beehive", folder.display());
    assert_has!(
        std::fs::read_to_string(&installed.path).unwrap(),
        format!(
            "abi <abi/4.0>,\n\nprofile beehive \"{path}\" flags=(unconfined) {{\n  userns,\n}}\n"
        )
    );
    assert_eq!(installed.path.metadata().unwrap().permissions().mode() & 0o777, 0o644);
    let args = std::fs::read_to_string(computer.path("root/usr/sbin/apparmor_parser.args"));
    assert_eq!(args.unwrap(), format!("--replace {}\n", installed.path.display()));
}

#[tokio::test]
async fn a_fix_that_fails_or_is_needless_changes_nothing() {
    let computer = Computer::blank();
    let profile = || std::fs::read_to_string(computer.path(PROFILE)).ok();
    let refusing = || ubuntu(&computer, "it's/beehive", "echo too old >&2; exit 1");
    let error = refusing().install_profile().await.unwrap_err();
    assert_has!(error.message, "too old");
    assert_has!(error.hint, r"it'\''s/beehive' doctor --fix");
    assert_eq!(profile(), None);

    let earlier = ubuntu(&computer, "earlier/beehive", "true");
    earlier.install_profile().await.unwrap();
    refusing().install_profile().await.unwrap_err();
    assert_eq!(profile(), Some(earlier.profile()));

    computer.write(PROFILE, "the operator's own");
    assert_has!(earlier.install_profile().await.unwrap_err(), "Beehive did not write it");
    computer.write(RESTRICTION, "0\n");
    assert!(earlier.install_profile().await.unwrap().is_none());
    assert_eq!(profile().unwrap(), "the operator's own");
}
