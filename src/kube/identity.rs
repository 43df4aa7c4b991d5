//! Identifies a cluster, even if it is reached at different addresses.

use crate::base::digest;
use std::fmt;

/// Two short digests, which are safe to print. As text the id is `UID.ADDRESS`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ClusterId {
    /// This is the digest of the UID of the namespace `kube-system`, if the user may read it.
    uid: Option<String>,
    address: String,
}

impl ClusterId {
    pub fn new(uid: Option<&str>, address: &str) -> Self {
        let short = |text: &str| digest::sha256(text).chars().take(8).collect();
        Self {
            uid: uid.map(short),
            address: short(address),
        }
    }

    pub fn parse(text: &str) -> Option<Self> {
        let (uid, address) = text.split_once('.')?;
        Some(Self {
            uid: (!uid.is_empty()).then(|| uid.to_owned()),
            address: address.to_owned(),
        })
    }

    pub fn has_uid(&self) -> bool {
        self.uid.is_some()
    }

    /// Compares the UIDs, or the addresses if one of the two users could not read the UID.
    pub fn is_same_cluster(&self, other: &Self) -> bool {
        match (&self.uid, &other.uid) {
            (Some(ours), Some(theirs)) => ours == theirs,
            _ => self.address == other.address,
        }
    }
}

impl fmt::Display for ClusterId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let uid = self.uid.as_deref().unwrap_or_default();
        write!(f, "{uid}.{}", self.address)
    }
}
