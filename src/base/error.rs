//! Errors are `anyhow` chains. A chain can also carry hints for the user, and a mark that blames
//! the request.

use std::fmt;

/// A link in an error chain that adds no message, and only carries a mark.
#[derive(Debug)]
struct Marked {
    mark: Mark,
    inner: anyhow::Error,
}

#[derive(Debug)]
enum Mark {
    Hint(String),
    BadRequest,
}

impl fmt::Display for Marked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.inner, f)
    }
}

impl std::error::Error for Marked {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.inner.as_ref())
    }
}

/// Adds marks to an error, or to the error of a `Result`.
pub trait Advice: Sized {
    type Output;

    /// Adds a remedy, printed on a `hint:` line.
    fn hint(self, remedy: impl Into<String>) -> Self::Output;

    /// Blames the request, which gives exit code 2. That code promises that nothing was changed, so
    /// use this only before the first write.
    fn bad_request(self) -> Self::Output;
}

impl Advice for anyhow::Error {
    type Output = Self;

    fn hint(self, remedy: impl Into<String>) -> Self {
        Self::new(Marked {
            mark: Mark::Hint(remedy.into()),
            inner: self,
        })
    }

    fn bad_request(self) -> Self {
        Self::new(Marked {
            mark: Mark::BadRequest,
            inner: self,
        })
    }
}

impl<T, E: Into<anyhow::Error>> Advice for Result<T, E> {
    type Output = anyhow::Result<T>;

    fn hint(self, remedy: impl Into<String>) -> anyhow::Result<T> {
        self.map_err(|error| error.into().hint(remedy))
    }

    fn bad_request(self) -> anyhow::Result<T> {
        self.map_err(|error| error.into().bad_request())
    }
}

/// Makes an error that blames the request, with a hint.
pub fn refusal(cause: impl Into<String>, remedy: impl Into<String>) -> anyhow::Error {
    failure(cause, remedy).bad_request()
}

/// Makes an error with a hint.
pub fn failure(cause: impl Into<String>, remedy: impl Into<String>) -> anyhow::Error {
    anyhow::Error::msg(cause.into()).hint(remedy)
}

/// Makes an error with several hints, which are printed in this order.
pub fn with_hints(cause: String, remedies: Vec<&str>) -> anyhow::Error {
    remedies
        .into_iter()
        .rfold(anyhow::Error::msg(cause), Advice::hint)
}

/// Finds the first error of type `E` in the chain. `downcast_ref` would miss one that is behind a
/// mark.
pub fn find<E: std::error::Error + 'static>(error: &anyhow::Error) -> Option<&E> {
    error.chain().find_map(|link| link.downcast_ref())
}

fn marks(error: &anyhow::Error) -> impl Iterator<Item = &Mark> {
    error
        .chain()
        .filter_map(|link| link.downcast_ref::<Marked>())
        .map(|marked| &marked.mark)
}

pub fn is_bad_request(error: &anyhow::Error) -> bool {
    marks(error).any(|mark| matches!(mark, Mark::BadRequest))
}

pub fn hints(error: &anyhow::Error) -> Vec<&str> {
    let mut found = Vec::new();
    for mark in marks(error) {
        if let Mark::Hint(remedy) = mark
            && !found.contains(&remedy.as_str())
        {
            found.push(remedy.as_str());
        }
    }
    found
}

/// Joins the chain's messages, outermost first. Use this and not `{:#}`, which prints a marked
/// message twice.
pub fn cause(error: &anyhow::Error) -> String {
    let mut links: Vec<String> = error
        .chain()
        .filter(|link| !link.is::<Marked>())
        .map(ToString::to_string)
        .collect();
    // Two callers may each have added the same release's name as context.
    links.dedup();
    links.join(": ")
}

/// Returns the error as the user sees it: its messages, and then its `hint:` lines.
pub fn render(error: &anyhow::Error) -> String {
    let mut text = cause(error);
    for remedy in hints(error) {
        text.push_str("\nhint: ");
        text.push_str(remedy);
    }
    text
}

/// Copies an error's message and marks, since `anyhow` errors cannot be cloned and several threads
/// may report the same one.
pub fn duplicate(error: &anyhow::Error) -> anyhow::Error {
    let copy = with_hints(cause(error), hints(error));
    if is_bad_request(error) {
        copy.bad_request()
    } else {
        copy
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use anyhow::Context;

    #[test]
    fn marks_survive_context_and_are_not_repeated() {
        let error = Err::<(), _>(std::io::Error::other("disk full"))
            .hint("free some room")
            .bad_request()
            .context("cannot save")
            .context("cannot save")
            .unwrap_err();
        assert_eq!(
            render(&error),
            "cannot save: disk full\nhint: free some room"
        );
        assert!(is_bad_request(&error));
        assert!(find::<std::io::Error>(&error).is_some());
        assert_eq!(render(&duplicate(&error)), render(&error));
    }
}
