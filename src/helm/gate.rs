//! The gate: tillerman as Helm's post-renderer.
//!
//! Helm starts `tillerman post-render SOCKET`, which passes the manifest to the tillerman that
//! started Helm and prints the manifest that comes back. If none comes back it fails, and Helm
//! stops before it has run a hook or written anything.

use super::{Generation, Helm};
use crate::base::{limits, text};
use crate::process::{Command, scratch};
use anyhow::{Context, Result, ensure};
use serde_json::json;
use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use tempfile::TempDir;

const SOCKET: &str = "gate";
/// This follows each manifest on the socket, so that one that was cut short is never applied.
const END: &str = "\0";
/// Helm refuses a post-renderer that prints nothing.
pub const EMPTY_MANIFEST: &str = "# no objects\n";

pub struct Gate {
    folder: TempDir,
    listener: UnixListener,
}

impl Gate {
    pub fn open() -> Result<Self> {
        let folder = scratch::dir()?;
        let listener = UnixListener::bind(folder.path().join(SOCKET));
        Ok(Self {
            listener: listener.context("cannot listen for Helm's manifest")?,
            folder,
        })
    }

    fn socket(&self) -> PathBuf {
        self.folder.path().join(SOCKET)
    }

    /// Makes this program the post-renderer of a Helm command.
    pub fn attach(&self, helm: &Helm, command: Command) -> Result<Command> {
        let program = std::env::current_exe().context("cannot find tillerman's own program")?;
        let command = match helm.generation {
            Generation::Four => self.as_plugin(command, &program)?,
            _ => command.option("--post-renderer", program),
        };
        Ok(command
            .option("--post-renderer-args", "post-render")
            .option("--post-renderer-args", self.socket()))
    }

    /// Wraps the program in a plugin, since Helm 4 accepts only a plugin as its post-renderer.
    fn as_plugin(&self, command: Command, program: &Path) -> Result<Command> {
        let plugin = json!({
            "apiVersion": "v1", "name": "tillerman", "version": "1.0.0",
            "type": "postrenderer/v1", "runtime": "subprocess",
            // The path is passed in a variable, so that it may contain spaces. Helm splits the
            // command before it expands variables.
            "runtimeConfig": {"platformCommand": [{"command": "${TILLERMAN_PROGRAM}"}]},
        });
        let plugins = self.folder.path().join("plugins");
        std::fs::create_dir_all(plugins.join("tillerman"))?;
        std::fs::write(plugins.join("tillerman/plugin.yaml"), plugin.to_string())?;
        Ok(command
            .env("HELM_PLUGINS", plugins)
            .env("TILLERMAN_PROGRAM", program)
            .arg("--post-renderer=tillerman"))
    }

    /// Calls `run`, which runs Helm. When Helm sends its manifest, `judge` returns the manifest
    /// that Helm will apply. If `judge` fails, Helm stops, and that error is returned in place of
    /// Helm's own.
    pub fn serve<T>(
        self,
        judge: impl FnOnce(&str) -> Result<String> + Send,
        run: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let answer = || {
            let (mut stream, _) = self.listener.accept()?;
            let Some(manifest) = receive(&mut stream)? else {
                return Ok(());
            };
            let passed = judge(&manifest)?;
            let passed = if passed.trim().is_empty() {
                EMPTY_MANIFEST
            } else {
                &passed
            };
            // A failed send is ignored. It means that Helm has been stopped, and Helm's own error
            // says why.
            let _ = send(&mut stream, passed.as_bytes());
            anyhow::Ok(())
        };
        let (judged, output) = crate::base::parallel::both(answer, || {
            let output = run();
            // If Helm failed before it had a manifest, this connection wakes the thread that is
            // still waiting for one.
            let _ = UnixStream::connect(self.socket());
            output
        });
        judged.and(output)
    }
}

/// Runs `tillerman post-render`, the side of the gate that Helm starts. Returns the manifest to
/// print.
pub fn post_render(socket: &Path, input: impl Read) -> Result<String> {
    let manifest = limits::read_at_most(input, limits::UNPACKED_BYTES, "the manifest")?;
    let mut stream =
        UnixStream::connect(socket).context("cannot reach the tillerman that started Helm")?;
    send(&mut stream, &manifest)?;
    let answer = receive(&mut stream)?;
    ensure!(answer.is_some(), "tillerman has stopped this deploy");
    Ok(answer.unwrap_or_default())
}

fn send(stream: &mut UnixStream, manifest: &[u8]) -> std::io::Result<()> {
    stream.write_all(manifest)?;
    stream.write_all(END.as_bytes())?;
    stream.shutdown(Shutdown::Write)
}

fn receive(stream: &mut UnixStream) -> Result<Option<String>> {
    let bytes = limits::read_at_most(stream, limits::UNPACKED_BYTES, "the manifest")?;
    let manifest = bytes.strip_suffix(END.as_bytes()).map(text::decode);
    manifest.transpose().context("cannot read the manifest")
}
