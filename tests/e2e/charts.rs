//! Charts from every source.

mod records;
