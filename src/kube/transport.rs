//! Sends HTTP requests to the API server through kubectl, and retries after transient faults.

use super::connection::Connection;
use super::fault::Fault;
use super::kubectl::{self, Proxy};
use super::sharing::{self, BorrowedProxy};
use crate::base::deadline::{self, Deadline, WaitReporter};
use crate::base::parallel::{Semaphore, lock};
use crate::base::{error, limits, phrases, progress};
use crate::process::Program;
use anyhow::{Result, bail};
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use std::io::{ErrorKind, Read, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

/// At most this many requests are in flight. They share one HTTP/2 connection, on which an API
/// server accepts at least a hundred.
pub const AT_ONCE: usize = 64;
/// Within this time kubectl gives up on an unreachable server and reports that.
const DIAL_AND_HANDSHAKE: Duration = Duration::from_secs(45);
/// A write is tried only this often, so that a lasting failure such as a broken webhook is reported
/// before the timeout.
const WRITE_TRIES: usize = 4;
/// A write is tried this often if the server answers with `Retry-After`, as kubectl and Helm do.
const INVITED_TRIES: usize = 11;

pub struct ApiRequest<'a> {
    pub method: &'static str,
    /// The target is the path and the query, already escaped.
    pub target: &'a str,
    pub accept: &'static str,
    /// Unless this is set, kubectl asks the server for gzip.
    pub uncompressed: bool,
    pub body: Option<(&'static str, String)>,
}

impl<'a> ApiRequest<'a> {
    pub fn get(target: &'a str) -> Self {
        Self {
            method: "GET",
            target,
            accept: "application/json",
            uncompressed: false,
            body: None,
        }
    }
}

pub struct Transport {
    pub connection: Connection,
    pub timeout: Duration,
    kubectl: Program,
    /// This is another run's kubectl, which is used until this run has started its own.
    borrowed: Option<BorrowedProxy>,
    proxy: OnceLock<Result<Proxy>>,
    under_way: Semaphore,
    /// This is how far the server's clock is ahead of ours. It is `None` until the server has
    /// answered.
    clock_ahead: Mutex<Option<SignedDuration>>,
    has_written: AtomicBool,
    slow_answer: WaitMessage,
    login: WaitMessage,
    passing_error: WaitMessage,
    #[cfg(test)]
    pub in_memory: Option<Box<InMemory>>,
}

/// A fake API server. It takes a method, a target and a body, and returns a status, a body and the
/// server's time.
#[cfg(test)]
pub type InMemory = dyn Fn(&str, &str, &str) -> (u16, Value, Timestamp) + Send + Sync;

/// A progress message that is printed once for all the requests that wait for the same thing.
struct WaitMessage {
    again_after: Duration,
    said: Mutex<Option<Instant>>,
}

impl WaitMessage {
    fn every(again_after: Duration) -> Self {
        Self {
            again_after,
            said: Mutex::new(None),
        }
    }

    fn waiting_for(&self, what: &str, deadline: Deadline) {
        let mut said = lock(&self.said);
        if said.is_none_or(|at| at.elapsed() >= self.again_after) {
            *said = Some(Instant::now());
            WaitReporter::new(deadline).waiting_for(what);
        }
    }
}

struct Response {
    status: u16,
    date: Option<Timestamp>,
    retry_after: Option<Duration>,
    body: Vec<u8>,
}

#[derive(Deserialize)]
struct ApiStatus {
    message: String,
    code: u16,
    #[serde(default)]
    details: Value,
}

impl Transport {
    pub fn open(
        kubectl: Program,
        connection: Connection,
        timeout: Duration,
        shares: bool,
    ) -> Result<Self> {
        let kubeconfig = &connection.kubeconfig;
        let name = shares
            .then(|| kubectl::offer_name(&kubectl, kubeconfig))
            .flatten();
        let _turn = name.as_ref().and_then(|_| sharing::take_turn());
        let borrowed = name.as_deref().and_then(BorrowedProxy::take);
        let proxy = match borrowed {
            Some(_) => OnceLock::new(),
            None => Ok(Proxy::start(&kubectl, kubeconfig, name.as_deref())?).into(),
        };
        Ok(Self {
            borrowed,
            proxy,
            ..Self::unstarted(kubectl, connection, timeout)
        })
    }

    /// Makes a transport that starts its kubectl with the first request.
    pub fn unstarted(kubectl: Program, connection: Connection, timeout: Duration) -> Self {
        Self {
            connection,
            timeout,
            kubectl,
            borrowed: None,
            proxy: OnceLock::new(),
            under_way: Semaphore::of(AT_ONCE),
            clock_ahead: Mutex::new(None),
            has_written: AtomicBool::new(false),
            slow_answer: WaitMessage::every(Duration::from_secs(30)),
            login: WaitMessage::every(Duration::from_secs(10)),
            passing_error: WaitMessage::every(Duration::from_secs(10)),
            #[cfg(test)]
            in_memory: None,
        }
    }

    fn proxy(&self) -> Result<&Proxy> {
        let start = || {
            self.borrowed.iter().for_each(BorrowedProxy::release);
            Proxy::start(&self.kubectl, &self.connection.kubeconfig, None)
        };
        self.proxy
            .get_or_init(start)
            .as_ref()
            .map_err(error::duplicate)
    }

    fn started_proxy(&self) -> Option<&Proxy> {
        self.proxy.get()?.as_ref().ok()
    }

    pub fn now(&self) -> Timestamp {
        let now = Timestamp::now();
        now.checked_add(lock(&self.clock_ahead).unwrap_or_default())
            .unwrap_or(now)
    }

    /// Whether the server has accepted any request but a read.
    pub fn has_written(&self) -> bool {
        self.has_written.load(Ordering::Relaxed)
    }

    pub fn send<T: DeserializeOwned>(&self, call: &ApiRequest<'_>) -> Result<T> {
        let deadline = Deadline::after(self.timeout);
        let mut pause = Duration::from_millis(100);
        let mut tries = 0;
        loop {
            tries += 1;
            let response = self.authenticated(call);
            let retry_after = response.as_ref().ok().and_then(|one| one.retry_after);
            let error = match response.and_then(|response| self.read(call, &response)) {
                Ok(answer) => return Ok(answer),
                Err(error) => error,
            };
            let may_pass = match Fault::of(&error) {
                Some(Fault::Dropped | Fault::Overloaded) => true,
                // If the server has already answered in this run, it is probably restarting.
                // Otherwise it is not there.
                Some(Fault::Refused | Fault::NoAnswer) => lock(&self.clock_ahead).is_some(),
                _ => false,
            };
            let most = retry_after.map_or(WRITE_TRIES, |_| INVITED_TRIES);
            if !may_pass || deadline.passed() || (call.method != "GET" && tries >= most) {
                return Err(error);
            }
            let what = format!("an error to pass: {}", error::cause(&error));
            self.passing_error.waiting_for(&what, deadline);
            deadline.sleep(pause.max(retry_after.unwrap_or_default()))?;
            pause = (pause * 2).min(Duration::from_secs(3));
        }
    }

    pub fn send_once<T: DeserializeOwned>(&self, call: &ApiRequest<'_>) -> Result<T> {
        self.read(call, &self.authenticated(call)?)
    }

    /// Sends the request again after a 401, because kubectl then refreshes the plugin's credentials
    /// but does not retry.
    fn authenticated(&self, call: &ApiRequest<'_>) -> Result<Response> {
        self.under_way.within(|| match self.exchange(call)? {
            refused if refused.status == 401 && self.connection.has_plugin => self.exchange(call),
            response => Ok(response),
        })
    }

    fn read<T: DeserializeOwned>(&self, call: &ApiRequest<'_>, response: &Response) -> Result<T> {
        if !(200..300).contains(&response.status) {
            return Err(self.diagnose(call, response));
        }
        self.note_answer(response);
        self.has_written
            .fetch_or(call.method != "GET", Ordering::Relaxed);
        serde_json::from_slice(&response.body).map_err(|error| {
            if error.is_eof() {
                self.fail(Fault::Dropped, "the answer was cut short")
            } else {
                self.fail(
                    Fault::Rejected,
                    format!(
                        "the answer to {} is not that of a Kubernetes API server",
                        call.target
                    ),
                )
            }
        })
    }

    fn note_answer(&self, response: &Response) {
        self.started_proxy().inspect(|proxy| proxy.forget_prompt());
        let ahead = response
            .date
            .map(|date| date.duration_since(Timestamp::now()));
        // The `Date` header has whole seconds, so a difference below two seconds is only rounding.
        *lock(&self.clock_ahead) = Some(
            ahead
                .filter(|ahead| ahead.abs().as_secs() >= 2)
                .unwrap_or_default(),
        );
    }

    fn fail(&self, fault: Fault, detail: impl Into<String>) -> anyhow::Error {
        fault.error(self.connection.authority_and_prefix().0, detail)
    }

    fn diagnose(&self, call: &ApiRequest<'_>, response: &Response) -> anyhow::Error {
        let status = serde_json::from_slice::<ApiStatus>(&response.body).ok();
        if let Some(status) = status.filter(|status| status.code == response.status) {
            self.note_answer(response);
            // Every cluster serves these APIs, and its 404 names the missing object. A gateway that
            // has lost its cluster names none, and its 404 must not make every object look deleted.
            let always_served = ["/api/v1/", "/apis/apps/v1/"]
                .iter()
                .any(|api| call.target.starts_with(api));
            let fault = match Fault::from_status(status.code) {
                Fault::NotFound if always_served && status.details.get("name").is_none() => {
                    Fault::NoSuchPath
                }
                Fault::Overloaded if status.message.contains("conversion webhook") => {
                    Fault::Unconverted
                }
                fault => fault,
            };
            return self.fail(fault, status.message);
        }
        let mut message: String = String::from_utf8_lossy(&response.body)
            .trim()
            .chars()
            .take(500)
            .collect();
        // kubectl reports its own failure as a 500, and an old kubectl as a 502 with an empty body.
        let of_kubectl = response.status == 500 || (response.status == 502 && message.is_empty());
        if of_kubectl && (message.is_empty() || message.contains("getting credentials")) {
            let more = self.started_proxy().map(Proxy::last_log_lines);
            message = format!("{message} {}", more.unwrap_or_default())
                .trim()
                .to_owned();
        }
        // The message is replaced, because an old kubectl quotes the token in it.
        if message.contains("invalid header field value") {
            let cause = "the token holds a line break or another control character";
            return self.fail(Fault::Unauthorized, cause);
        }
        // The gcp auth provider, which kubectl had until 1.26, quotes the token in these messages
        // too.
        if phrases::any_in(&message, &["parsing token-key", "parsing expiry-key"]) {
            let cause = "its output lacks the token or the expiry";
            return self.fail(Fault::CredentialPlugin, cause);
        }
        match (response.status, Fault::from_transport(&message)) {
            (_, Some(fault)) if of_kubectl => self.fail(fault, message),
            (404, _) => self.fail(Fault::NoSuchPath, format!("HTTP 404 {message}")),
            (status @ 502..=504, _) => self.fail(
                Fault::Overloaded,
                format!("a proxy on the way to it answered HTTP {status} {message}"),
            ),
            (status, _) => self.fail(
                Fault::from_status(status),
                format!("HTTP {status} {message}"),
            ),
        }
    }

    /// Sends one request. It uses HTTP/1.0, so that the response's body is simply everything after
    /// the headers.
    fn exchange(&self, call: &ApiRequest<'_>) -> Result<Response> {
        #[cfg(test)]
        if let Some(server) = &self.in_memory {
            let (status, body, now) = server(
                call.method,
                call.target,
                call.body.as_ref().map_or("", |(_, body)| body),
            );
            return Ok(Response {
                status,
                date: Some(now),
                retry_after: None,
                body: body.to_string().into(),
            });
        }
        progress::debug(|| format!("{} {}", call.method, call.target));
        let (authority, prefix) = self.connection.authority_and_prefix();
        let (content_type, body) = call
            .body
            .as_ref()
            .map_or(("application/json", ""), |(kind, body)| (kind, body));
        let encoding = if call.uncompressed {
            "Accept-Encoding: identity\r\n"
        } else {
            ""
        };
        let request = format!(
            "{} {prefix}{} HTTP/1.0\r\nHost: {authority}\r\nUser-Agent: tillerman/{}\r\nAccept: {}\r\n\
             {encoding}Content-Type: {content_type}\r\nContent-Length: {}\r\n\r\n{body}",
            call.method,
            call.target,
            env!("CARGO_PKG_VERSION"),
            call.accept,
            body.len(),
        );
        // A borrowed proxy's answer is used only if it is a clear one. Diagnosing any other needs
        // the log of this run's own kubectl.
        let borrowed = self.borrowed.as_ref();
        if let Some(borrowed) =
            borrowed.filter(|_| call.method == "GET" && self.proxy.get().is_none())
            && let Some(response) = borrowed.exchange(&request).and_then(parse)
            && matches!(response.status, 200 | 403 | 404)
        {
            return Ok(response);
        }
        let mut stream = self.proxy()?.connect()?;
        let deadline = Deadline::after(
            self.timeout
                .clamp(Duration::from_secs(10), Duration::from_secs(70)),
        );
        stream.set_write_timeout(Some(deadline.length()))?;
        stream.set_read_timeout(Some(Duration::from_secs(1)))?;
        // A failed write is ignored. kubectl stops reading when it cannot connect, and its response
        // then says why.
        let _ = stream.write_all(request.as_bytes());
        let mut bytes = Vec::new();
        loop {
            let room = (limits::UNPACKED_BYTES + 1).saturating_sub(bytes.len());
            match (&mut stream).take(room as u64).read_to_end(&mut bytes) {
                Err(error)
                    if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut) => {}
                _ => break,
            }
            deadline::check_interrupt()?;
            self.report_silence(deadline, bytes.is_empty())?;
        }
        if bytes.len() > limits::UNPACKED_BYTES {
            bail!(
                "the answer to {} is larger than the limit of {} MiB",
                call.target,
                limits::UNPACKED_BYTES / limits::MIB
            );
        }
        parse(bytes).ok_or_else(|| self.fail(Fault::Dropped, "the answer was cut short"))
    }

    /// Reports what a slow request waits for, and fails at the deadline. Before the first byte the
    /// cause may be a credential plugin that waits for a login, which must not count as an
    /// unreachable cluster.
    fn report_silence(&self, deadline: Deadline, before_first_byte: bool) -> Result<()> {
        let waited = deadline.elapsed().as_secs();
        let may_be_plugin = before_first_byte && self.connection.has_plugin;
        if let Some(prompt) = self.proxy()?.prompt().filter(|_| may_be_plugin) {
            if deadline.passed() {
                let cause = format!("it gave no credentials within {waited}s, and said: {prompt}");
                return Err(self.fail(Fault::CredentialPlugin, cause));
            }
            let what = format!("the credential plugin, which says: {prompt}");
            self.login.waiting_for(&what, deadline);
            return Ok(());
        }
        let suspects_plugin = may_be_plugin && lock(&self.clock_ahead).is_none();
        let deadline = match suspects_plugin {
            true => deadline.at_least(DIAL_AND_HANDSHAKE),
            false => deadline,
        };
        if deadline.passed() && suspects_plugin {
            let cause = format!("kubectl got no further in {waited}s; it may wait for a login");
            return Err(self.fail(Fault::CredentialPlugin, cause));
        }
        if deadline.passed() {
            return Err(self.fail(Fault::NoAnswer, format!("no answer within {waited}s")));
        }
        if waited >= 5 {
            let (server, _) = self.connection.authority_and_prefix();
            let or = if suspects_plugin {
                "the credential plugin or "
            } else {
                ""
            };
            let what = format!("{or}the API server at {server} to answer");
            self.slow_answer.waiting_for(&what, deadline);
        }
        Ok(())
    }
}

fn parse(mut bytes: Vec<u8>) -> Option<Response> {
    let mut headers = [httparse::EMPTY_HEADER; 128];
    let mut head = httparse::Response::new(&mut headers);
    let httparse::Status::Complete(length) = head.parse(&bytes).ok()? else {
        return None;
    };
    let status = head.code?;
    let header = |name: &str| {
        let mut headers = head.headers.iter();
        let found = headers.find(|header| header.name.eq_ignore_ascii_case(name))?;
        str::from_utf8(found.value).ok()
    };
    let parser = jiff::fmt::rfc2822::DateTimeParser::new();
    let date = header("date").and_then(|text| parser.parse_timestamp(text).ok());
    let retry_after = header("retry-after").and_then(|text| text.parse().ok());
    bytes.drain(..length);
    Some(Response {
        status,
        date,
        retry_after: retry_after.map(Duration::from_secs),
        body: bytes,
    })
}
