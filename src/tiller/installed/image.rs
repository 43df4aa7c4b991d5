//! Tiller's image references.

use semver::Version;

pub const REPOSITORY: &str = "ghcr.io/helm/tiller";
pub const LAST_VERSION: Version = Version::new(2, 17, 0);
const DELETED_REPOSITORY: &str = "gcr.io/kubernetes-helm/tiller";

/// The repository and the tag of an image, without any digest.
fn split(image: &str) -> (&str, Option<&str>) {
    let named = image.split_once('@').map_or(image, |(named, _)| named);
    match named.rsplit_once(':') {
        Some((repository, tag)) if !tag.contains('/') => (repository, Some(tag)),
        _ => (named, None),
    }
}

/// Reads `2.17.0` or `v2.17.0`.
pub fn parse_version(text: &str) -> Option<Version> {
    Version::parse(text.strip_prefix('v').unwrap_or(text)).ok()
}

pub fn version(image: &str) -> Option<Version> {
    split(image).1.and_then(parse_version)
}

/// Whether the image is in the registry that the Helm project shut down.
pub fn is_gone(image: &str) -> bool {
    split(image).0 == DELETED_REPOSITORY
}

/// The image of another version, from the same repository if that still exists.
pub fn with_version(image: &str, version: &Version) -> String {
    let repository = match is_gone(image) {
        true => REPOSITORY,
        false => split(image).0,
    };
    format!("{repository}:v{version}")
}

/// The remedy for an image that [`is_gone`].
pub fn moved_hint(image: &str) -> String {
    let last = format!("v{LAST_VERSION}");
    let tag = split(image).1.unwrap_or(&last);
    format!("Tiller's images have moved: set `image` to {REPOSITORY}:{tag}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_port_or_a_digest_is_no_version() {
        let wanted = Version::new(2, 16, 1);
        assert_eq!(version("host:5000/tiller:v2.16.1@sha256:ab"), Some(wanted));
        assert_eq!(version("host:5000/tiller"), None);
        assert_eq!(version("tiller:canary"), None);
    }

    #[test]
    fn a_mirror_is_kept_and_the_deleted_registry_is_left() {
        let new = |image| with_version(image, &Version::new(2, 17, 0));
        assert_eq!(
            new("host:5000/tiller:v2.9.0@sha256:ab"),
            "host:5000/tiller:v2.17.0"
        );
        assert_eq!(
            new("gcr.io/kubernetes-helm/tiller:v2.9.0"),
            "ghcr.io/helm/tiller:v2.17.0"
        );
    }
}
