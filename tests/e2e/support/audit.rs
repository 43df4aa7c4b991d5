//! What a test's programs asked of the API server, from its audit log.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::time::{Duration, Instant};

use serde_json::Value;

use super::Sandbox;

/// How long to wait for the second line about a request, which adds only its status and name.
const COMPLETION_GRACE: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ApiRequest {
    /// `get`, `list`, `watch`, `create`, `update`, `patch`, `delete` or `deletecollection`.
    pub verb: String,
    /// Such as `secrets`. Empty for discovery.
    pub resource: String,
    pub subresource: String,
    pub namespace: String,
    pub name: String,
    /// The path and the query.
    pub uri: String,
    pub user: String,
    pub user_agent: String,
    /// `None` for a request that was still open.
    pub status: Option<u64>,
    id: String,
}

impl ApiRequest {
    /// Dry runs and refused attempts count. Asking about one's rights does not, nor does a port-forward.
    pub fn is_write(&self) -> bool {
        !["get", "list", "watch", "head"].contains(&self.verb.as_str())
            && !self.resource.ends_with("reviews")
            && self.subresource != "portforward"
    }

    fn from_event(event: &Value) -> Self {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let object = &event["objectRef"];
        Self {
            verb: text(&event["verb"]),
            resource: text(&object["resource"]),
            subresource: text(&object["subresource"]),
            namespace: text(&object["namespace"]),
            name: text(&object["name"]),
            uri: text(&event["requestURI"]),
            user: text(&event["user"]["username"]),
            user_agent: text(&event["userAgent"]),
            status: event["responseStatus"]["code"].as_u64(),
            id: text(&event["auditID"]),
        }
    }
}

impl Sandbox {
    /// The requests, in order of arrival, of this sandbox's administrator (its Tillers too) and
    /// of the service accounts in its namespaces.
    pub fn requests_during<T>(&self, work: impl FnOnce() -> T) -> Vec<ApiRequest> {
        let mut log = File::open(self.cluster().file("audit.log")).unwrap();
        log.seek(SeekFrom::End(0)).unwrap();
        work();

        // The server logs an arrival before it answers, so the first read misses no request.
        let mut log = BufReader::new(log);
        let mut line = Vec::new();
        let mut requests = Vec::<ApiRequest>::new();
        let started = Instant::now();
        for pass in 0.. {
            while log.read_until(b'\n', &mut line).unwrap() > 0 && line.ends_with(b"\n") {
                if let Some(event) = self.own_event(&std::mem::take(&mut line)) {
                    let request = ApiRequest::from_event(&event);
                    if event["stage"] != "RequestReceived" {
                        if let Some(arrived) =
                            requests.iter_mut().rfind(|each| each.id == request.id)
                        {
                            *arrived = request;
                        }
                    } else if pass == 0 {
                        requests.push(request);
                    }
                }
            }
            if requests.iter().all(|each| each.status.is_some())
                || started.elapsed() > COMPLETION_GRACE
            {
                break;
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        requests
    }

    pub fn writes_during<T>(&self, work: impl FnOnce() -> T) -> Vec<ApiRequest> {
        let mut requests = self.requests_during(work);
        requests.retain(ApiRequest::is_write);
        requests
    }

    /// A function that tells how many writes have arrived since this call.
    pub fn count_writes(&self) -> impl FnMut() -> usize {
        let mut log = BufReader::new(File::open(self.cluster().file("audit.log")).unwrap());
        log.seek(SeekFrom::End(0)).unwrap();
        let (mut line, mut count) = (Vec::new(), 0);
        move || {
            while log.read_until(b'\n', &mut line).unwrap() > 0 && line.ends_with(b"\n") {
                let event = self.own_event(&std::mem::take(&mut line));
                count += usize::from(event.is_some_and(|event| {
                    event["stage"] == "RequestReceived" && ApiRequest::from_event(&event).is_write()
                }));
            }
            count
        }
    }

    /// Fails if `work` writes to the cluster, and otherwise returns what it returned.
    #[track_caller]
    pub fn assert_no_writes<T>(&self, work: impl FnOnce() -> T) -> T {
        let mut result = None;
        let writes = self.writes_during(|| result = Some(work()));
        assert!(writes.is_empty(), "expected no writes: {writes:#?}");
        result.unwrap()
    }

    fn own_event(&self, line: &[u8]) -> Option<Value> {
        // Most lines are other tests', and parsing is slow. The first may be the end of a line.
        let line = str::from_utf8(line)
            .ok()
            .filter(|line| line.contains(&self.namespace))?;
        let event: Value = serde_json::from_str(line).ok()?;
        let user = event["user"]["username"].as_str()?;
        let user = user.strip_prefix("system:serviceaccount:").unwrap_or(user);
        user.starts_with(&self.namespace).then_some(event)
    }
}
