//! From untrusted bytes to a contract that can be called.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use wasmtime::Store;
use wasmtime::component::Component;

use super::bindings::{DETAIL_LIMIT, Guest, Harness, PluginPre};
use super::sandbox::{Sandbox, linker, with_deadline};
use super::{cache, declaration};
use crate::model::catalog::plugin::Grant;
use crate::model::text::{line, quoted};
use crate::model::{Context, Digest, Error, Name, Result};
use crate::store::Layout;

/// The interface that this Beehive calls. Any version with the same major number may fit.
pub const INTERFACE: &str = "beehive:contract/contract@1.0.0";
/// Bytes in a component. One that carries a Python runtime has about 20 MB.
pub const SIZE_LIMIT: usize = 64 * 1024 * 1024;

/// Runs keep their contract, so every registry of a process shares those that are in use.
static LOADED: Mutex<BTreeMap<Digest, Weak<Contract>>> = Mutex::new(BTreeMap::new());

pub struct Contract {
    /// The id of its first harness.
    pub name: Name,
    pub digest: Digest,
    /// What it declares, checked.
    pub harnesses: Vec<Harness>,
    pub grant: Grant,
    pub(super) code: Code,
}

impl Contract {
    /// Compiles `bytes`, or takes them from the cache, and checks what they declare.
    pub async fn load(bytes: impl Into<Cow<'static, [u8]>>, layout: &Layout) -> Result<Arc<Self>> {
        let (bytes, layout) = (bytes.into(), layout.clone());
        let loaded = || LOADED.lock().unwrap_or_else(PoisonError::into_inner);
        let digest = Digest::of(&bytes);
        if let Some(contract) = loaded().get(&digest).and_then(Weak::upgrade) {
            return Ok(contract);
        }
        let key = digest.clone();
        let compiling = tokio::task::spawn_blocking(move || Code::new(&bytes, &key, &layout));
        let code = compiling.await.context("cannot compile")??;
        let described = code.call(async |guest, store| guest.call_describe(store).await).await;
        let harnesses = described.map_err(|error| error.within("`describe` failed"))?;
        let (name, grant) = declaration::grant(&harnesses)?;
        let contract = Arc::new(Self { name, digest: digest.clone(), harnesses, grant, code });
        loaded().retain(|_, contract| contract.strong_count() > 0);
        loaded().insert(digest, Arc::downgrade(&contract));
        Ok(contract)
    }
}

pub(super) struct Code(PluginPre<Sandbox>);

impl Code {
    fn new(bytes: &[u8], digest: &Digest, layout: &Layout) -> Result<Self> {
        if bytes.starts_with(b"\0asm\x01\0\0\0") {
            let hint = "wrap it with `beehive plugin build FILE`";
            return Err(Error::invalid("it is a core WebAssembly module, not a component", hint));
        }
        if !bytes.starts_with(b"\0asm") {
            let hint = "give the `.wasm` file that `beehive plugin build` makes";
            return Err(Error::invalid("it is not WebAssembly", hint));
        }
        let engine = linker()?.engine();
        if let Some(component) = cache::read(layout, engine, digest) {
            return Self::link(&component);
        }
        let component = Component::from_binary(engine, bytes).map_err(|cause| {
            unusable("it is cut short or damaged", &cause, "download or build it again")
        })?;
        let code = Self::link(&component)?;
        if let Err(error) = cache::write(layout, digest, &component) {
            tracing::warn!("{}", error.message);
        }
        Ok(code)
    }

    fn link(component: &Component) -> Result<Self> {
        let rebuild = "build it against the `wit/contract.wit` that `beehive plugin new` writes";
        let linked = linker()?.instantiate_pre(component).map_err(|cause| {
            unusable(
                "it has an import that Beehive does not offer",
                &cause,
                "build it with no imports but WASI 0.2",
            )
        })?;
        let kind = component.component_type();
        let mut exports = kind.exports(component.engine()).map(|(name, _)| name);
        let Some(exported) = exports.find(|name| name.starts_with("beehive:contract/")) else {
            return Err(Error::invalid(
                format!("it is no contract: it does not export `{INTERFACE}`"),
                rebuild,
            ));
        };
        let mismatch =
            format!("it is built for {}, and this Beehive calls `{INTERFACE}`", quoted(exported));
        PluginPre::new(linked).map(Self).map_err(|cause| unusable(&mismatch, &cause, rebuild))
    }

    /// Runs `call` on a fresh instance.
    pub async fn call<T>(
        &self,
        call: impl AsyncFnOnce(&Guest, &mut Store<Sandbox>) -> wasmtime::Result<T>,
    ) -> Result<T> {
        let mut store = Sandbox::store()?;
        let returned = with_deadline(async {
            let instance = self.0.instantiate_async(&mut store).await?;
            call(instance.beehive_contract_contract(), &mut store).await
        })
        .await;
        returned.map_err(|error| store.data().explain(&error))
    }
}

fn unusable(what: &str, cause: &wasmtime::Error, hint: &str) -> Error {
    Error::invalid(format!("{what}: {}", line(&format!("{cause:#}"), DETAIL_LIMIT)), hint)
}

/// The bytes of a file that is small enough to be a component.
pub fn read_component(path: &Path) -> Result<Vec<u8>> {
    let name = path.display();
    let unreadable = |cause| {
        Error::invalid(format!("cannot read {name}: {cause}"), "check the path and try again")
    };
    // Opening a pipe would wait for a writer.
    if !path.metadata().map_err(unreadable)?.is_file() {
        return Err(Error::invalid(
            format!("{name} is not a file"),
            "give the path of a `.wasm` file",
        ));
    }
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(SIZE_LIMIT as u64 + 1).read_to_end(&mut bytes))
        .map_err(unreadable)?;
    if bytes.len() > SIZE_LIMIT {
        return Err(Error::invalid(
            format!("{name} is over {} MiB", SIZE_LIMIT >> 20),
            "build it in release mode",
        ));
    }
    Ok(bytes)
}
