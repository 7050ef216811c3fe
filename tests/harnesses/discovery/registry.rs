//! A private npm registry on loopback, with one small package.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use tokio::sync::{Mutex, MutexGuard, Notify};

use crate::support::{Computer, PATIENCE};

pub const TOKEN: &str = "registry-token";
/// The file, in the computer's folder, that the package's install script would make.
pub const SCRIPT_RAN: &str = "script-ran";

pub struct Registry {
    pub address: SocketAddr,
    served: Arc<Served>,
}

struct Served {
    listing: Value,
    archive: Vec<u8>,
    withdrawn: AtomicBool,
    gate: Mutex<()>,
    asked: Notify,
}

impl Registry {
    /// The package's program prints its version.
    pub async fn start(computer: &Computer, name: &str, version: &str, engines: &str) -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let mut manifest = json!({
            "name": name,
            "version": version,
            "engines": { "node": engines },
            "bin": { "stand-in": "dist/index.js" },
            "scripts": { "postinstall": format!("touch {:?}", computer.path(SCRIPT_RAN)) },
        });
        computer.write("package/package.json", manifest.to_string());
        computer.write(
            "package/dist/index.js",
            format!("#!/usr/bin/env node\nconsole.log('{version}')\n"),
        );
        let mut tar = std::process::Command::new("tar");
        let archive = tar
            .args(["-czf", "-", "package"])
            .current_dir(computer.path(""))
            .output()
            .unwrap()
            .stdout;
        manifest["dist"] = json!({ "tarball": format!("http://{address}/package.tgz") });
        let listing = json!({ "name": name, "dist-tags": { "latest": version }, "versions": { version: manifest } });

        let (withdrawn, gate, asked) = Default::default();
        let served = Arc::new(Served { listing, archive, withdrawn, gate, asked });
        let router = axum::Router::new().fallback(answer).with_state(served.clone());
        tokio::spawn(axum::serve(listener, router).into_future());
        Self { address, served }
    }

    /// No request is answered until this is dropped.
    pub async fn hold(&self) -> MutexGuard<'_, ()> {
        self.served.gate.lock().await
    }

    pub async fn asked(&self) {
        tokio::time::timeout(PATIENCE, self.served.asked.notified()).await.unwrap();
    }

    pub fn withdraw(&self) {
        self.served.withdrawn.store(true, Ordering::SeqCst);
    }
}

async fn answer(State(served): State<Arc<Served>>, request: Request) -> Response {
    served.asked.notify_one();
    drop(served.gate.lock().await);
    if request
        .headers()
        .get("authorization")
        .is_none_or(|given| *given != format!("Bearer {TOKEN}"))
    {
        StatusCode::UNAUTHORIZED.into_response()
    } else if served.withdrawn.load(Ordering::SeqCst) {
        StatusCode::NOT_FOUND.into_response()
    } else if request.uri().path().ends_with(".tgz") {
        served.archive.clone().into_response()
    } else {
        axum::Json(served.listing.clone()).into_response()
    }
}
