//! Matching a service's name in traces to its name in other files.

use std::collections::BTreeMap;

/// The one candidate that names `service`. It tries an exact match, then ignores case and
/// punctuation, and then also drops the `.namespace` that meshes append. `None` if no candidate
/// matches, or if several match equally well.
pub fn best_match<'a>(
    service: &str,
    candidates: impl Iterator<Item = (usize, &'a str)> + Clone,
) -> Option<usize> {
    let unqualified = service.split('.').next().unwrap_or(service);
    let is_like = |name: &str, wanted: &str| letters(name).eq(letters(wanted));
    let rules: [&dyn Fn(&str) -> bool; 3] =
        [&|it| it == service, &|it| is_like(it, service), &|it| is_like(it, unqualified)];
    let matches = rules.into_iter().find_map(|fits| {
        let mut found: Vec<usize> =
            candidates.clone().filter(|(_, name)| fits(name)).map(|(index, _)| index).collect();
        found.dedup();
        (!found.is_empty()).then_some(found)
    })?;
    (matches.len() == 1).then(|| matches[0])
}

/// Whether `name` names `service`, by any of the rules of [`best_match`].
pub fn is_match(service: &str, name: &str) -> bool {
    best_match(service, std::iter::once((0, name))).is_some()
}

/// The value whose key is the [`best_match`] for `service`.
pub fn by_name<'a, T>(values: &'a BTreeMap<String, T>, service: &str) -> Option<&'a T> {
    values.values().nth(best_match(service, values.keys().map(String::as_str).enumerate())?)
}

fn is_generated(part: &str) -> bool {
    part.contains(|it: char| it.is_ascii_digit())
        || part.len() >= 5 && !part.contains(['a', 'e', 'i', 'o', 'u', 'y'])
}

/// A pod's name without what Kubernetes or a scheduler has added to it.
pub fn family(pod: &str) -> String {
    let kept = pod.split('-').enumerate().take_while(|(at, part)| *at == 0 || !is_generated(part));
    Vec::from_iter(kept.map(|it| it.1)).join("-")
}

/// The name of the workload that made a pod. A StatefulSet adds a number to its own name, a
/// Deployment a hash and five characters, and any other owner the five characters.
pub fn owner_of(pod: &str) -> &str {
    let Some((rest, last)) = pod.rsplit_once('-') else { return pod };
    if last.len() < 5 && last.parse::<u32>().is_ok() {
        return rest;
    }
    match rest.rsplit_once('-') {
        Some((owner, hash)) if hash.len() >= 5 && is_generated(hash) => owner,
        _ if is_generated(last) && last.len() >= 4 => rest,
        _ => pod,
    }
}

fn letters(name: &str) -> impl Iterator<Item = char> + '_ {
    name.chars().filter(|c| !"-_ ".contains(*c)).flat_map(char::to_lowercase)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pods_of_one_workload_are_one_family() {
        let pods = [
            "cart-db-6d4cf56db6-x7k2p",
            "cart-db-0",
            "cart-db-qwrtz",
            "cart-db-29114520-bzzxk",
            "cart-db",
        ];
        assert_eq!(pods.map(family), ["cart-db"; 5]);
        assert_eq!(family("s3-sync-0"), "s3-sync");
    }

    #[test]
    fn a_pod_is_named_after_its_owner() {
        let pods = ["s3-v2-6d4cf56db6-x7k2p", "s3-v2-0", "s3-v2-qwrtz", "s3-v2"];
        assert_eq!(pods.map(owner_of), ["s3-v2"; 4]);
    }

    #[test]
    fn the_closest_match_wins_and_a_tie_is_no_match() {
        let find = |service, names: &[&str]| best_match(service, names.iter().copied().enumerate());
        assert_eq!(find("cart", &["Cart", "cart"]), Some(1));
        assert_eq!(find("Cart_Service.shop", &["web", "cart-service"]), Some(1));
        assert_eq!(find("cart", &["cart", "cart"]), None);
        assert_eq!(find("cart", &["redis-cart"]), None);
    }
}
