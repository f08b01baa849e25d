//! Which failed exchanges are worth another try, and how long to wait before it.

use std::time::Duration;

use super::client::Reply;

/// A server that asks for a longer pause than this is taken to be down.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// The least wait before the request that got `reply` is sent again, if that could help.
pub(super) fn least_pause(reply: &Reply) -> Option<Duration> {
    if !matches!(reply.status.as_u16(), 408 | 429 | 500 | 502..=504) {
        return None;
    }
    let asked = reply.header("retry-after").and_then(parse_retry_after).unwrap_or_default();
    (asked <= LONGEST_PAUSE).then_some(asked)
}

/// `Retry-After` holds seconds or a date.
fn parse_retry_after(text: &str) -> Option<Duration> {
    if let Ok(seconds) = text.parse() {
        return Some(Duration::from_secs(seconds));
    }
    let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok()?;
    jiff::Timestamp::now().duration_until(date).try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pause(status: u16, retry_after: &str) -> Option<Duration> {
        let response = ureq::http::Response::builder().status(status);
        let (head, ()) = response.header("Retry-After", retry_after).body(()).unwrap().into_parts();
        least_pause(&Reply { status: head.status, headers: head.headers, body: Vec::new() })
    }

    #[test]
    fn retry_after_is_seconds_or_a_date_within_reason() {
        assert_eq!(pause(429, "7"), Some(Duration::from_secs(7)));
        assert_eq!(pause(503, "Sun, 06 Nov 1994 08:49:37 GMT"), Some(Duration::ZERO));
        assert_eq!(pause(503, "soon"), Some(Duration::ZERO));
        assert_eq!(pause(503, "Tue, 31 Dec 2999 23:59:59 GMT"), None);
        assert_eq!(pause(503, "3600"), None);
        assert_eq!(pause(403, "1"), None);
    }
}
