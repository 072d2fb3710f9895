//! The namespace that a plan is about, and the way to its cluster.

use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use stage::manifests::*;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use super::{as_yaml, file};
use crate::cli::{reselect, reselect_with};
use crate::{BINARY, assert_mentions, run, shared_stage, story};

#[test]
fn an_object_of_another_namespace_is_an_error_unless_all_are_allowed() {
    story(async |scene| {
        let other = scene.stage.namespace("elsewhere").await;
        other.given(&[deployment("web", 1, "app=web")]).await;
        let stray =
            deployment("web", 1, "app=site").with(json!({"metadata": {"namespace": other.namespace}}));
        let [release] = as_yaml([&[stray]]);
        for command in ["plan", "migrate", "check"] {
            let refused = reselect_with(&scene, &format!("{command} -f -"), &release).await;
            refused.fails_in_one_line(&["Deployment web is in namespace", &other.namespace, "-A"]);
        }
        assert_eq!(other.names("SelectorMigration").await, [""; 0]);
        let plan = reselect_with(&scene, "plan -A -f -", &release).await;
        assert_eq!(plan.exits(0).out.lines().next().unwrap(), format!("Namespace {}", other.namespace));
        let alone = reselect(&other, "plan deploy/web --selector app=site").await;
        assert!(alone.exits(0).out.starts_with(&format!("Namespace {}\n", other.namespace)), "{alone:?}");
    });
}

#[test]
fn a_release_that_is_not_there_is_said_to_be_missing_first_and_not_called_safe() {
    story(async |scene| {
        let [release] = as_yaml([&[service("web", "app=web"), deployment("web", 1, "app=web")]]);
        for command in ["plan -f -", "plan -o markdown -f -", "migrate -f -"] {
            let told = reselect_with(&scene, command, &release).await;
            let first = told.exits(0).out.lines().next().unwrap();
            assert_mentions(first, &["None of the release's objects exist", &scene.namespace, "-n"]);
            assert!(!told.out.contains("Safe"), "{told:?}");
        }
    });
}

/// Takes every `CONNECT` to the one server, and records what it was asked for.
async fn proxy(server: String) -> (String, Arc<Mutex<Vec<String>>>) {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
    let (url, asked) =
        (format!("http://{}", listener.local_addr().unwrap()), Arc::new(Mutex::new(Vec::new())));
    let record = asked.clone();
    tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            let mut head = Vec::new();
            while !head.ends_with(b"\r\n\r\n") {
                head.push(client.read_u8().await.unwrap());
            }
            record.lock().unwrap().push(String::from_utf8(head).unwrap());
            let mut upstream = TcpStream::connect(&server).await.unwrap();
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
            tokio::spawn(async move { tokio::io::copy_bidirectional(&mut client, &mut upstream).await });
        }
    });
    (url, asked)
}

#[test]
fn proxies_and_logins_work_as_with_kubectl() {
    run(async {
        let scene = shared_stage().await.namespace("proxy").await;
        let usual: Value =
            serde_saphyr::from_str(&std::fs::read_to_string(scene.stage.kubeconfig()).unwrap()).unwrap();
        let server =
            usual["clusters"][0]["cluster"]["server"].as_str().unwrap().trim_start_matches("https://");
        let (url, asked) = proxy(server.into()).await;
        let token = &usual["users"][0]["user"]["token"];
        let credential = json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": token}});
        let plugin = json!({"token": null, "exec": {"apiVersion": credential["apiVersion"], "interactiveMode": "Never",
            "command": "/bin/echo", "args": [credential.to_string()]}});
        // Only the proxy knows this name.
        let hidden = json!({"server": "https://api.cluster.invalid:6443", "tls-server-name": "127.0.0.1"});
        for (cluster, user, variables, is_proxied) in [
            (json!({}), json!({}), vec![("HTTPS_PROXY", &*url)], false),
            (json!({}), json!({}), vec![("HTTPS_PROXY", &url), ("NO_PROXY", "localhost,127.0.0.1")], false),
            (hidden, json!({}), vec![("HTTPS_PROXY", &url), ("NO_PROXY", "127.0.0.1")], true),
            (json!({"proxy-url": url}), json!({}), vec![("NO_PROXY", "127.0.0.1")], true),
            (json!({}), plugin, vec![], false),
        ] {
            let mut config = usual.clone();
            json_patch::merge(&mut config["clusters"][0]["cluster"], &cluster);
            json_patch::merge(&mut config["users"][0]["user"], &user);
            let config = file(&config.to_string());
            for (program, line) in [("kubectl", ["get", "selmig"]), (BINARY, ["status", "-A"])] {
                let mut command = scene.stage.command(program);
                for name in ["HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy"] {
                    command.env_remove(name);
                }
                command.args(line).env("KUBECONFIG", config.path()).envs(variables.clone());
                let output = command.output().await.unwrap();
                assert!(output.status.success(), "{program} with {cluster} and {variables:?}: {output:?}");
                let tunnels = std::mem::take(&mut *asked.lock().unwrap());
                assert_eq!(!tunnels.is_empty(), is_proxied, "{program} with {cluster} and {variables:?}");
            }
        }
    });
}
