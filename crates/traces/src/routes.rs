//! Folds routes that differ only by an id into one.

use std::collections::{BTreeMap, BTreeSet};

const ID: &str = "{id}";
/// A path segment with more values than this holds data, such as user names.
const MAX_SIBLINGS: usize = 24;

/// The last part of a probe's path, at any depth.
const PROBE_WORDS: [&str; 12] = [
    "health",
    "healthz",
    "healthcheck",
    "health-check",
    "health_check",
    "livez",
    "liveness",
    "readyz",
    "readiness",
    "startupz",
    "isalive",
    "isready",
];
/// What may follow one of those words, as in `/health/ready`.
const PROBE_KINDS: [&str; 8] =
    ["live", "alive", "ready", "healthy", "startup", "started", "check", "ping"];
/// Whole paths. Deeper down, these words are as likely to be part of the application.
const PROBE_PATHS: [&str; 8] = [
    "/metrics",
    "/ready",
    "/alive",
    "/ping",
    "/up",
    "/actuator/prometheus",
    "/q/metrics",
    "/stats/prometheus",
];

/// The name without its query, and with `{id}` for each part that looks like an id.
pub(crate) fn template(name: &str) -> String {
    let name = match name.split_once('?') {
        Some((path, _)) if path.contains('/') => path,
        _ => name,
    };
    let fold = |piece: &str| {
        let part = piece.trim_end_matches(['/', ' ']);
        if is_id(part) { format!("{ID}{}", &piece[part.len()..]) } else { piece.to_owned() }
    };
    // `#` is kept for the code that tells APIs apart by shape.
    name.split_inclusive(['/', ' ']).map(fold).collect::<String>().replace('#', ".")
}

/// Whether a route is a health check or a scrape. They are many and quick, and counted as users'
/// requests they would hide the real tail.
pub fn is_probe(route: &str) -> bool {
    let route = route.to_lowercase();
    let path = path(&route);
    if path.contains(ID) {
        return false;
    }
    let mut parts = path.rsplit('/').map(|it| it.trim_start_matches('_'));
    let (last, before) = (parts.next().unwrap_or_default(), parts.next());
    before.is_some() && PROBE_WORDS.contains(&last)
        || before.is_some_and(|it| PROBE_WORDS.contains(&it) || it == "-")
            && PROBE_KINDS.contains(&last)
        || route.contains("grpc.health.v1")
        || PROBE_PATHS.contains(&path)
}

/// A route without its method, and without a slash at its end.
pub(crate) fn path(route: &str) -> &str {
    route.rsplit(' ').next().unwrap_or_default().trim_end_matches('/')
}

fn is_id(part: &str) -> bool {
    let is_placeholder = part.len() > 1 && part.starts_with([':', '{', '<']);
    let digits = part.bytes().filter(u8::is_ascii_digit).count();
    let all = |allowed: fn(u8) -> bool| part.bytes().all(|b| allowed(b) || b == b'-' || b == b'_');
    let is_number = all(|b| b.is_ascii_digit());
    let is_hex = part.len() >= 8 && all(|b| b.is_ascii_hexdigit());
    let is_code = part.len() >= 8 && all(|b| b.is_ascii_digit() || b.is_ascii_uppercase());
    let is_token = digits >= 4 && all(|b| b.is_ascii_alphanumeric());
    is_placeholder || digits > 0 && (is_number || is_hex || is_code || is_token)
}

/// Folds ids that look like words, such as user names. Only their variety shows that they are ids.
/// `counts` is how often each name was seen, and the result maps each name to its route.
pub(crate) fn fold_varied<'a>(counts: &BTreeMap<&'a str, usize>) -> BTreeMap<&'a str, String> {
    let mut routes: Vec<(Vec<&str>, usize)> =
        counts.iter().map(|(name, count)| (name.split('/').collect(), *count)).collect();
    let depth = routes.iter().map(|(parts, _)| parts.len()).max().unwrap_or(0);
    for segment in 1..depth {
        let mut siblings: BTreeMap<Vec<&str>, BTreeMap<&str, usize>> = BTreeMap::new();
        for (parts, count) in routes.iter().filter(|(parts, _)| parts.len() > segment) {
            let values = siblings.entry(parts[..segment].to_vec()).or_default();
            *values.entry(parts[segment]).or_default() += count;
        }
        // Real routes recur, and most ids are seen once or twice.
        let varied: BTreeSet<Vec<&str>> = (siblings.into_iter())
            .filter(|(_, values)| {
                let rare = values.values().filter(|count| **count <= 2).count();
                rare > MAX_SIBLINGS && rare * 2 > values.len() || values.len() > 8 * MAX_SIBLINGS
            })
            .map(|(prefix, _)| prefix)
            .collect();
        for (parts, _) in &mut routes {
            if parts.len() > segment && varied.contains(&parts[..segment]) {
                parts[segment] = ID;
            }
        }
    }
    counts.keys().copied().zip(routes.iter().map(|(parts, _)| parts.join("/"))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn probes_are_known_in_any_case_and_with_no_method() {
        assert!(["/metrics", "GET /Health", "GET /actuator/prometheus"].into_iter().all(is_probe));
        assert!(["GET /alive", "GET /q/health/ready", "GET /-/healthy"].into_iter().all(is_probe));
        let others = [
            "GET /shop/metrics",
            "POST /orders/ready",
            "health",
            "GET /health/records",
            "GET /patients/{id}/health",
        ];
        assert_eq!(others.map(is_probe), [false; 5]);
    }

    #[test]
    fn ids_fold_and_words_stay() {
        for (name, route) in [
            ("GET /users/42?cart=7", "GET /users/{id}"),
            ("GET /users/:userId/orders/{n}", "GET /users/{id}/orders/{id}"),
            ("/a/0f8fad5b-d9cb-469f-a165-70867728950e/", "/a/{id}/"),
            ("GET /product/OLJCESPC7Z", "GET /product/{id}"),
            ("POST /v2/oauth2/s3", "POST /v2/oauth2/s3"),
            ("/wrk2-api/post/compose", "/wrk2-api/post/compose"),
            ("SELECT a WHERE b = ? LIMIT", "SELECT a WHERE b = ? LIMIT"),
        ] {
            assert_eq!(template(name), route);
        }
    }

    #[test]
    fn many_rare_words_in_one_place_are_ids() {
        let names: Vec<String> = (b'a'..=b'z').map(|c| format!("GET /u/{}x", c as char)).collect();
        let mut counts: BTreeMap<&str, usize> = names.iter().map(|n| (n.as_str(), 1)).collect();
        counts.insert("GET /home", 50);
        let routes: BTreeSet<String> = fold_varied(&counts).into_values().collect();
        assert_eq!(routes, ["GET /home".into(), "GET /u/{id}".into()].into());
    }
}
