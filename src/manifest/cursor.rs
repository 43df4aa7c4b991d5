//! The current path during a walk through an object.

use crate::values::{PathStep, ValuePath};

#[derive(Clone, Default)]
pub struct PathCursor(Vec<PathStep>);

impl From<Vec<PathStep>> for PathCursor {
    fn from(steps: Vec<PathStep>) -> Self {
        Self(steps)
    }
}

impl PathCursor {
    pub fn push_key(&mut self, key: &str) {
        self.0.push(PathStep::Key(key.to_owned()));
    }

    pub fn push_index(&mut self, index: usize) {
        self.0.push(PathStep::Index(index));
    }

    pub fn pop(&mut self) {
        self.0.pop();
    }

    pub fn steps(&self) -> &[PathStep] {
        &self.0
    }

    /// Returns the key that is `back` steps before the last one, or `""` if that step is an index
    /// or does not exist.
    pub fn key(&self, back: usize) -> &str {
        match self.0.iter().nth_back(back) {
            Some(PathStep::Key(key)) => key,
            _ => "",
        }
    }

    pub fn path(&self) -> ValuePath {
        ValuePath::from_steps(self.0.clone())
    }
}
