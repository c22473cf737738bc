//! Credentials that change while a node runs.

use std::path::Path;

use ringcache_control::tls::{Authority, Identity};
use ringcache_control::{AdminClient, BootId};
use tempfile::TempDir;

use crate::support::{Local, Node, Server, Sidecar, announced, block_on, throughout, wait_until};

/// All at once, as the kubelet replaces the files of a Secret.
fn replace(volume: &Path, files: &[(&str, &str)]) {
    let directory = volume.with_extension(BootId::random().to_string());
    std::fs::create_dir(&directory).unwrap();
    files.iter().for_each(|(name, text)| std::fs::write(directory.join(name), text).unwrap());
    std::os::unix::fs::symlink(&directory, volume.with_extension("next")).unwrap();
    std::fs::rename(volume.with_extension("next"), volume).unwrap();
}

#[test]
fn two_passwords_work_during_a_rotation_and_no_request_fails() {
    let root = TempDir::new().unwrap();
    let volume = root.path().join("secret");
    let flag = |name: &str| format!("--{name}-file={}", volume.join(name).display());
    replace(&volume, &[("password", "old\n")]);
    let mut local = Local::calm("1", "1", &[&flag("password"), &flag("other-password")]);
    let sidecar = Sidecar::start(local.nodes[0].redis, &[&flag("password")]);
    let mut direct = local.nodes[0].client();
    direct.call("AUTH old");
    let accept = |wanted: [bool; 2]| {
        let accepted =
            |node: &Node| ["AUTH old", "AUTH new"].map(|it| node.client().call(it) == "+OK");
        wait_until("the passwords have changed", || {
            local.nodes.iter().all(|node| accepted(node) == wanted)
        });
    };
    let tasks = [direct, sidecar.client()]
        .map(|mut client| move || assert!(client.call("INCR n").integer() > 0));
    throughout(tasks, || {
        accept([true, false]);
        replace(&volume, &[("password", "old\n"), ("other-password", "new\n")]);
        accept([true, true]);
        assert_eq!(local.nodes[0].metric("passwords"), 2);
        replace(&volume, &[("password", "new"), ("other-password", "")]);
        accept([false, true]);
        assert!(local.nodes[0].client().call("AUTH \"\"").starts_with("-WRONGPASS"));
    });
    local.replace(0);
    assert!(sidecar.client().call("INCR n").integer() > 1);
}

#[test]
fn a_node_takes_a_new_identity_from_its_file() {
    let root = TempDir::new().unwrap();
    let volume = root.path().join("secret");
    let [old, new] = [(); 2].map(|()| Authority::generate().unwrap());
    replace(&volume, &[("identity", &old.issue_node().unwrap())]);
    let file = format!("--identity-file={}", volume.join("identity").display());
    let process =
        Server::spawn(&["--cluster-id=test", "--admin-port=0", "--peer-port=0", &file], &[]);
    let admin = announced(&process, "admin");
    let status = |authority: &Authority| {
        let identity = Identity::from_pem(&authority.issue_control().unwrap()).unwrap();
        block_on(async { AdminClient::new(identity, admin).status().await })
    };
    wait_until("the old authority is trusted", || status(&old).is_ok());
    let bundle = new.issue_node().unwrap();
    replace(&volume, &[("identity", &bundle)]);
    let digest = Identity::from_pem(&bundle).unwrap().digest();
    wait_until("the new one is", || status(&new).is_ok_and(|status| status.identity == digest));
    assert!(status(&old).is_err());
}
