//! The place that a walk through an object has reached.

use crate::values::{Step, ValuePath};

#[derive(Clone, Default)]
pub struct Trail(Vec<Step>);

impl From<Vec<Step>> for Trail {
    fn from(steps: Vec<Step>) -> Self {
        Self(steps)
    }
}

impl Trail {
    pub fn push_key(&mut self, key: &str) {
        self.0.push(Step::Key(key.to_owned()));
    }

    pub fn push_index(&mut self, index: usize) {
        self.0.push(Step::Index(index));
    }

    pub fn pop(&mut self) {
        self.0.pop();
    }

    pub fn steps(&self) -> &[Step] {
        &self.0
    }

    /// The key that many steps before the last, or `""` if that step is an index or there is none.
    pub fn key(&self, back: usize) -> &str {
        match self.0.iter().nth_back(back) {
            Some(Step::Key(key)) => key,
            _ => "",
        }
    }

    pub fn path(&self) -> ValuePath {
        ValuePath::from_steps(self.0.clone())
    }
}
