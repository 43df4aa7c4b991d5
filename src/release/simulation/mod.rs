//! Seeded histories against a fake cluster.
