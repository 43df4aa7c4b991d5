//! Tiller's records, without a Tiller: recorded ones moved to a test's namespace, and made-up ones.

use crate::support::*;
use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use std::io::{Read, Write};
use std::path::Path;
use tillerman::helm::records::{Format, Status};

/// Long ago, so that a pending revision is stale.
const EPOCH: u64 = 1_600_000_000;

/// One revision. `Revision::new` gives a release of one ConfigMap, named as the release.
#[derive(Clone)]
pub struct Revision {
    pub name: String,
    pub namespace: String,
    pub number: u64,
    pub status: Status,
    pub time: u64,
    pub values: String,
    pub manifest: String,
    pub in_secret: bool,
    chart: Vec<u8>,
}

impl Revision {
    pub fn new(t: &Sandbox, name: &str, number: u64, status: Status) -> Self {
        let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}});
        Self {
            name: name.to_owned(),
            namespace: t.namespace.clone(),
            number,
            status,
            time: EPOCH + number,
            values: format!("a: {number}\n"),
            manifest: String::new(),
            in_secret: false,
            chart: field(1, [field(1, "cm"), field(4, "1.0.0")].concat()),
        }
        .listing(&[object])
    }

    pub fn listing(mut self, objects: &[Value]) -> Self {
        let documents = objects.iter().map(|object| format!("---\n{object}\n"));
        self.manifest = documents.collect();
        self
    }

    /// With this chart, which has only a name, a version, values and templates, rendered as by Tiller.
    pub fn rendering(mut self, t: &Sandbox, chart: &Path) -> Self {
        let mut files = files_under(chart);
        let about: Value = serde_yaml::from_slice(&files[Path::new("Chart.yaml")]).unwrap();
        let texts = [(1, "name"), (4, "version"), (10, "apiVersion")];
        let texts = texts.map(|(number, key)| field(number, about[key].as_str().unwrap()));
        let defaults = files.remove(Path::new("values.yaml")).unwrap_or_default();
        self.chart = [field(1, texts.concat()), field(4, field(1, defaults))].concat();
        for (path, text) in files.iter().filter(|(p, _)| p.starts_with("templates")) {
            let template = [field(1, path.to_str().unwrap()), field(2, text)];
            self.chart.extend(field(2, template.concat()));
        }
        let template = ["template", &self.name, chart.to_str().unwrap(), "-f-"];
        let rendered = t.helm_call(Helm::V3, template).stdin(&*self.values).run();
        self.manifest = rendered.succeeds().stdout.replace(": Helm\n", ": Tiller\n");
        self
    }

    /// Stores the record, and creates the objects under the field manager that Tiller has.
    pub fn install(&self, t: &Sandbox) {
        store(t, [self]);
        let create = t.kubectl_call(["create", "-n", &self.namespace, "-f-"]);
        let create = create.args(["--field-manager=Go-http-client", "--validate=false"]);
        create.stdin(&*self.manifest).run().succeeds();
    }

    /// Tiller's ConfigMap or Secret.
    pub fn record(&self) -> Value {
        let info = [
            field(1, integer(1, self.status as u64)),
            field(2, integer(1, EPOCH + 1)),
            field(3, integer(1, self.time)),
            field(5, "Seeded"),
        ];
        let release = [
            field(1, &self.name),
            field(2, info.concat()),
            field(3, &self.chart),
            field(4, field(1, &self.values)),
            field(5, &self.manifest),
            integer(7, self.number),
            field(8, &self.namespace),
        ];
        json!({
            "apiVersion": "v1",
            "kind": if self.in_secret { "Secret" } else { "ConfigMap" },
            "metadata": {
                "name": format!("{}.v{}", self.name, self.number),
                "labels": {
                    "OWNER": "TILLER",
                    "NAME": self.name,
                    "VERSION": self.number.to_string(),
                    "STATUS": self.status.label(Format::Helm2),
                },
            },
            "data": {"release": pack(&release.concat(), self.in_secret)},
        })
    }
}

/// Revisions 1, 2, … with these statuses.
pub fn history(t: &Sandbox, name: &str, statuses: &[Status]) -> Vec<Revision> {
    let numbered = (1..).zip(statuses);
    Vec::from_iter(numbered.map(|(number, &status)| Revision::new(t, name, number, status)))
}

/// Stores the revisions in the sandbox's namespace, as its Tiller would.
pub fn store<'a>(t: &Sandbox, revisions: impl IntoIterator<Item = &'a Revision>) {
    create(t, revisions.into_iter().map(Revision::record));
}

pub fn create(t: &Sandbox, objects: impl IntoIterator<Item = Value>) {
    let items = Vec::from_iter(objects);
    t.create(json!({"apiVersion": "v1", "kind": "List", "items": items}));
}

/// The objects of a manifest.
pub fn objects(manifest: &str) -> Vec<Value> {
    let documents = tillerman::manifest::parse(manifest).unwrap();
    documents
        .into_iter()
        .map(|each| each.object.into_json())
        .collect()
}

pub fn data(file: &str) -> Value {
    let text = std::fs::read(project_path("tests/data").join(file)).unwrap();
    serde_json::from_slice(&text).unwrap()
}

/// The records of a recorded state, with Tiller and every release in the sandbox's namespace.
pub fn recorded(t: &Sandbox, state: &str) -> Vec<Value> {
    let list = data(&format!("helm2/storage/{state}.json"));
    let records = list["items"].as_array().unwrap().iter();
    records.map(|record| moved(t, record)).collect()
}

fn moved(t: &Sandbox, record: &Value) -> Value {
    let in_secret = record["kind"] == "Secret";
    let text = record["data"]["release"].as_str().unwrap();
    let mut packed = BASE64_STANDARD.decode(text).unwrap();
    if in_secret {
        packed = BASE64_STANDARD.decode(packed).unwrap();
    }
    let mut release = Vec::new();
    GzDecoder::new(&*packed).read_to_end(&mut release).unwrap();
    // Of a field that comes twice, the later one counts.
    release.extend(field(8, &t.namespace));
    json!({
        "apiVersion": "v1",
        "kind": record["kind"],
        "metadata": {"name": record["metadata"]["name"], "labels": record["metadata"]["labels"]},
        "data": {"release": pack(&release, in_secret)},
    })
}

fn pack(release: &[u8], in_secret: bool) -> String {
    let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
    gzip.write_all(release).unwrap();
    let text = BASE64_STANDARD.encode(gzip.finish().unwrap());
    if in_secret {
        BASE64_STANDARD.encode(text)
    } else {
        text
    }
}

fn field(number: u32, content: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoded = Vec::new();
    prost::encoding::bytes::encode(number, &content.as_ref().to_vec(), &mut encoded);
    encoded
}

fn integer(number: u32, value: u64) -> Vec<u8> {
    let mut encoded = Vec::new();
    prost::encoding::uint64::encode(number, &value, &mut encoded);
    encoded
}
