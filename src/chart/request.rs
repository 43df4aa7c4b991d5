//! Turns a request's chart fields into a `Source`. A field that would do nothing is refused, unless
//! hashicorp/helm accepts it, since a wrapper module passes the same `devel`, `repository` and
//! login to all of its releases.

use super::address::{Address, is_url, split};
use super::fields::{ChartFields, SourceType, given, given_path};
use super::source::{DependencyUpdate, Location, Remote, Source};
use super::version::WantedVersion;
use crate::base::error::refusal;
use crate::base::{folders, secret};
use crate::helm::fetch::Verify;
use crate::helm::repositories::{self, Access, Login};
use crate::protocol::either;
use anyhow::Result;
use std::path::{Path, PathBuf};

impl Source {
    /// Like `from_fields`, for a release with `manifests`, which needs no chart. If any part of a
    /// chart's address is given, a chart was meant and is required.
    pub fn unless_left_out(fields: &ChartFields) -> Result<Self> {
        let address = [
            &fields.chart,
            &fields.chart_name,
            &fields.repository,
            &fields.chart_source,
            &fields.chart_version,
        ];
        if address.into_iter().any(|part| given(part).is_some()) {
            return Self::from_fields(fields);
        }
        Ok(Self {
            location: Location::Nowhere,
            version: WantedVersion::Newest,
            access: Access::default(),
            verify: None,
            helm_home: None,
        })
    }

    pub fn from_fields(fields: &ChartFields) -> Result<Self> {
        let homes = [("helm_home", &fields.helm_home), ("home", &fields.home)];
        let helm_home = either(homes.map(|(name, field)| (name, given_path(field))))?.map(expanded);
        let mut location = location(fields, helm_home.as_deref())?;
        if let Location::Local {
            update: update @ DependencyUpdate::Never,
            ..
        } = &mut location
            && fields.dependency_update == Some(true)
        {
            *update = DependencyUpdate::IfOneIsMissing;
        }
        let source = Self {
            version: version(fields, &mut location)?,
            access: access(fields, &location)?,
            verify: verify(fields)?,
            location,
            helm_home,
        };
        check_fit(&source)?;
        Ok(source)
    }
}

fn require(holds: bool, cause: &str, remedy: &str) -> Result<()> {
    holds.then_some(()).ok_or_else(|| refusal(cause, remedy))
}

fn expanded(path: &Path) -> PathBuf {
    path.to_str()
        .map_or_else(|| path.to_owned(), folders::expand)
}

fn location(fields: &ChartFields, home: Option<&Path>) -> Result<Location> {
    let chart = either([
        ("chart", given(&fields.chart)),
        ("chart_name", given(&fields.chart_name)),
    ])?;
    let chart = chart.ok_or_else(|| {
        refusal(
            "`chart` is missing",
            "give a folder, an archive, a URL, oci://…, alias/name, or a name in `repository`",
        )
    })?;
    let repository = either([
        ("repository", given(&fields.repository)),
        ("chart_source", given(&fields.chart_source)),
    ])?;
    let Some(repository) = repository else {
        require(
            fields.chart_source_type.is_none(),
            "`chart_source_type` does nothing without `chart_source`",
            "give `chart_source`, or remove `chart_source_type`",
        )?;
        return standalone(chart, home);
    };
    if given(&fields.repository).is_some() && is_local(chart, repository) {
        return standalone(chart, home);
    }
    require(
        !is_url(chart) && !is_written_as_path(chart),
        "with a repository, `chart` must be a name in it, not a path or a URL",
        "remove `repository`, or give only the chart's name",
    )?;
    in_repository(chart, repository, fields.chart_source_type, home)
}

/// Whether `chart` is a local path although a `repository` is given. A plain name always means a
/// chart in the repository, and only a registry's names may have slashes.
fn is_local(chart: &str, repository: &str) -> bool {
    let has_plain_names = is_url(repository) && !repository.starts_with("oci://");
    is_written_as_path(chart) || has_plain_names && !is_name(chart) && Path::new(chart).exists()
}

fn standalone(chart: &str, home: Option<&Path>) -> Result<Location> {
    if let Some(path) = chart.strip_prefix("file://") {
        return Ok(local(path.into(), DependencyUpdate::Never));
    }
    let remote = match (Address::parse(chart)?, chart.split_once('/')) {
        (Some(address), _) if address.is_registry() => Remote::Registry {
            address,
            digest: None,
        },
        (Some(address), _) => Remote::Url(address),
        (None, Some((alias, name))) if is_name(name) && means_alias(alias, chart, home) => {
            Remote::Alias {
                alias: alias.into(),
                name: name.into(),
            }
        }
        _ => return Ok(local(folders::expand(chart), DependencyUpdate::Never)),
    };
    Ok(Location::Remote(remote))
}

fn in_repository(
    chart: &str,
    repository: &str,
    kind: Option<SourceType>,
    home: Option<&Path>,
) -> Result<Location> {
    let is_filesystem = kind == Some(SourceType::Filesystem);
    let folder = repository.strip_prefix("file://").unwrap_or(repository);
    let bare_alias = repository.strip_prefix('@');
    let (remote, name) = match Address::parse(folder)? {
        Some(address) if address.is_registry() => (Remote::named_in(address, chart), None),
        Some(address) => (Remote::named_in(address, chart), Some(chart)),
        None if !is_filesystem
            && (bare_alias.is_some() || means_alias(repository, repository, home)) =>
        {
            let alias = bare_alias.unwrap_or(repository);
            let name = chart.strip_prefix(&format!("{alias}/")).unwrap_or(chart);
            let remote = Remote::Alias {
                alias: alias.into(),
                name: name.into(),
            };
            (remote, Some(name))
        }
        None => {
            require(
                kind != Some(SourceType::Repository),
                "`chart_source` is neither the URL nor the alias of a repository",
                "for a folder of charts, set `chart_source_type` to filesystem",
            )?;
            let update = if is_filesystem {
                DependencyUpdate::Always
            } else {
                DependencyUpdate::Never
            };
            return Ok(local(folders::expand(folder).join(chart), update));
        }
    };
    require(
        !is_filesystem,
        "`chart_source_type` is filesystem, but `chart_source` is a URL",
        "set `chart_source_type` to repository",
    )?;
    require(
        name.is_none_or(is_name),
        "`chart` is not the plain name of a chart in that repository",
        "give only the name, such as jenkins for stable/jenkins",
    )?;
    Ok(Location::Remote(remote))
}

fn local(path: PathBuf, update: DependencyUpdate) -> Location {
    Location::Local { path, update }
}

fn is_written_as_path(text: &str) -> bool {
    text.starts_with(['/', '.', '~'])
}

fn is_name(text: &str) -> bool {
    !text.is_empty()
        && !text.contains(['/', '?', '#', '%'])
        && !text.ends_with(".tgz")
        && !text.ends_with(".tar.gz")
}

/// Whether `word` is a repository's alias. Unlike in Helm, a known alias wins over a folder that
/// happens to be at `path`.
fn means_alias(word: &str, path: &str, home: Option<&Path>) -> bool {
    !is_written_as_path(word)
        && !word.contains('/')
        && (!Path::new(path).exists() || repositories::url_of(word, home).is_some())
}

/// Returns the wanted version. It also moves a tag or a digest out of a registry's address in
/// `location`.
fn version(fields: &ChartFields, location: &mut Location) -> Result<WantedVersion> {
    let mut tag = None;
    if let Location::Remote(Remote::Registry { address, digest }) = location {
        let (tagged, pinned) = split(&address.path, '@');
        let (path, written) = split(tagged, ':');
        require(
            !path.is_empty() && address.query.is_none(),
            "the registry's address does not end in the name of a chart",
            "write it as oci://HOST/PATH/NAME",
        )?;
        // An OCI tag cannot contain `+`, so Helm writes `_` for it.
        tag = written.map(|tag| tag.replace('_', "+"));
        *digest = pinned.map(str::to_owned);
        address.path = path.to_owned();
    }
    let field = given(&fields.chart_version);
    require(
        tag.as_deref()
            .zip(field)
            .is_none_or(|(tag, field)| tag == field),
        "the tag in `chart` and `chart_version` differ",
        "keep only one of them",
    )?;
    let version = WantedVersion::parse(field.or(tag.as_deref()).unwrap_or_default());
    let chooses = location.listed_name().is_some();
    require(
        chooses || !matches!(version, WantedVersion::Range(_)),
        "`chart_version` is a range, but there is only one chart to choose from",
        "remove it, or give the chart's exact version to have it checked",
    )?;
    // As in Helm, `devel` counts only where the newest version is to be chosen.
    match fields.devel == Some(true) && chooses && version == WantedVersion::Newest {
        true => Ok(WantedVersion::with_prereleases()),
        false => Ok(version),
    }
}

fn access(fields: &ChartFields, location: &Location) -> Result<Access> {
    let is_local = matches!(location, Location::Local { .. });
    let file = |field| given_path(field).map(expanded);
    let (certificate, key) = (
        file(&fields.repository_cert_file),
        file(&fields.repository_key_file),
    );
    require(
        certificate.is_some() == key.is_some() || is_local,
        "`repository_cert_file` and `repository_key_file` only work together",
        "give both, or neither",
    )?;
    Ok(Access {
        // A local chart gets no login, because its dependencies may be on several hosts and the
        // login would go to them all.
        login: if is_local { None } else { login(fields)? },
        ca_file: file(&fields.repository_ca_file),
        client_certificate: certificate.zip(key),
        plain_http: fields.plain_http == Some(true),
        pass_credentials: fields.pass_credentials == Some(true),
        insecure: false,
    })
}

fn login(fields: &ChartFields) -> Result<Option<Login>> {
    let inline = fields.repository_password.clone();
    let inline = inline.filter(|password| !password.expose().is_empty());
    let variable = given(&fields.repository_password_env);
    require(
        inline.is_none() || variable.is_none(),
        "both `repository_password` and `repository_password_env` are given",
        "keep one of them",
    )?;
    let username = given(&fields.repository_username).map(str::to_owned);
    require(
        username.is_some() || variable.is_none(),
        "`repository_password_env` does nothing without `repository_username`",
        "give both",
    )?;
    let named = variable.map(|name| secret::from_environment("repository_password_env", name));
    let password = inline.or(named.transpose()?);
    // As in Helm, a username or a password alone is ignored.
    Ok(username
        .zip(password)
        .map(|(username, password)| Login { username, password }))
}

fn verify(fields: &ChartFields) -> Result<Option<Verify>> {
    let keyring = given_path(&fields.keyring).map(expanded);
    let wanted = fields.verify == Some(true);
    require(
        wanted || keyring.is_none(),
        "`keyring` does nothing without `verify`",
        "set `verify` to true, or remove `keyring`",
    )?;
    Ok(wanted.then_some(Verify { keyring }))
}

fn check_fit(
    Source {
        location,
        access,
        verify,
        ..
    }: &Source,
) -> Result<()> {
    require(
        !(access.plain_http && access.has_tls_files()),
        "`plain_http` turns off TLS, so the certificate files would do nothing",
        "remove one or the other",
    )?;
    let address = match location {
        Location::Local { path, .. } => {
            return require(
                verify.is_none() || !path.is_dir(),
                "a folder has no signature to `verify`",
                "use the archive from `helm package --sign`, with its .prov file beside it",
            );
        }
        Location::Remote(Remote::Alias { .. }) | Location::Nowhere => None,
        Location::Remote(
            Remote::Url(address)
            | Remote::Repository { address, .. }
            | Remote::Registry { address, .. },
        ) => Some(address),
    };
    require(
        !access.plain_http || address.is_some_and(Address::is_registry),
        "`plain_http` is only for OCI registries",
        "remove it: a repository's URL says http:// by itself",
    )?;
    require(
        access.login.is_none() || address.is_none_or(|address| address.login.is_none()),
        "there is a login both in the URL and in `repository_username`",
        "take it out of the URL",
    )
}
