//! The two layouts of a release record.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Format {
    Helm2,
    /// Helm 4 uses this format too.
    #[default]
    Helm3,
}

impl Format {
    pub const BOTH: [Self; 2] = [Self::Helm2, Self::Helm3];
}
