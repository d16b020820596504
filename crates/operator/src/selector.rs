//! Label selectors, as kubectl's `-l` takes them and as workloads state them.

use std::str::FromStr;

use serde_json::Value;
use tailfit_inputs::list;

use crate::cluster::text;

/// Requirements that must all hold. One with none selects everything.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Selector(Vec<Requirement>);

#[derive(Clone, Debug, PartialEq)]
struct Requirement {
    key: String,
    /// With none, any value will do.
    values: Option<Vec<String>>,
    is_negated: bool,
}

impl Selector {
    /// From `matchLabels` and `matchExpressions`.
    pub(crate) fn stated(selector: &Value) -> Self {
        let labels = selector["matchLabels"].as_object().into_iter().flatten();
        let labels = labels.map(|(key, value)| Requirement {
            key: key.clone(),
            values: Some(vec![text(value).into()]),
            is_negated: false,
        });
        let expressions = list(&selector["matchExpressions"]).iter().map(|it| Requirement {
            key: text(&it["key"]).into(),
            values: matches!(text(&it["operator"]), "In" | "NotIn")
                .then(|| list(&it["values"]).iter().map(|value| text(value).into()).collect()),
            is_negated: matches!(text(&it["operator"]), "NotIn" | "DoesNotExist"),
        });
        Self(labels.chain(expressions).collect())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether the object's labels meet it.
    pub fn selects(&self, object: &Value) -> bool {
        self.0.iter().all(|Requirement { key, values, is_negated }| {
            let is_listed =
                |value| values.as_ref().is_none_or(|all| all.iter().any(|it| it == value));
            object["metadata"]["labels"][key].as_str().is_some_and(is_listed) != *is_negated
        })
    }
}

impl FromStr for Selector {
    type Err = String;

    fn from_str(selector: &str) -> Result<Self, String> {
        let mut is_in_set = false;
        let terms = selector.split(|character| {
            is_in_set = character == '(' || is_in_set && character != ')';
            character == ',' && !is_in_set
        });
        let read = |term: &str| {
            Requirement::read(term).ok_or_else(|| {
                format!("{term:?} is not like team=shop, team!=shop, team, !team or team in (a,b)")
            })
        };
        terms
            .map(str::trim)
            .filter(|it| !it.is_empty())
            .map(read)
            .collect::<Result<_, _>>()
            .map(Self)
    }
}

impl Requirement {
    fn read(term: &str) -> Option<Self> {
        let signs = [("!=", true), ("==", false), ("=", false), (" notin", true), (" in", false)];
        let split = signs
            .into_iter()
            .find_map(|(sign, is_negated)| Some((term.split_once(sign)?, sign, is_negated)));
        let (key, values, is_negated) = match split {
            Some(((key, value), sign, is_negated)) if sign.ends_with('=') => {
                (key, Some(vec![value]), is_negated)
            }
            Some(((key, set), _, is_negated)) => (
                key,
                Some(set.trim().strip_prefix('(')?.strip_suffix(')')?.split(',').collect()),
                is_negated,
            ),
            None => (term.strip_prefix('!').unwrap_or(term), None, term.starts_with('!')),
        };
        let word = |word: &str| {
            let is_allowed = |it: char| it.is_ascii_alphanumeric() || "-_./".contains(it);
            Some(word.trim().to_owned()).filter(|it| it.chars().all(is_allowed))
        };
        let values = match values {
            Some(values) => Some(values.into_iter().map(word).collect::<Option<_>>()?),
            None => None,
        };
        Some(Self { key: word(key).filter(|it| !it.is_empty())?, values, is_negated })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn selects_as_kubectl_does() {
        let object = json!({"metadata": {"labels": {"team": "shop", "tier": "web"}}});
        let selects = |it: &str| it.parse::<Selector>().unwrap().selects(&object);
        for selector in [
            "",
            "team=shop",
            "team==shop, tier",
            "zone!=a",
            "!zone",
            "team in (a, shop),tier notin (db)",
        ] {
            assert!(selects(selector), "{selector}");
        }
        for selector in
            ["team=bank", "team!=shop", "zone", "!team", "team in (a,b)", "team=shop,tier=db"]
        {
            assert!(!selects(selector), "{selector}");
        }
        for selector in ["=shop", "team in shop", "team shop", "team=a=b"] {
            assert!(selector.parse::<Selector>().is_err(), "{selector}");
        }
    }

    #[test]
    fn reads_a_workloads_selector() {
        let stated = json!({"matchLabels": {"app": "a"}, "matchExpressions": [
            {"key": "track", "operator": "NotIn", "values": ["canary"]}, {"key": "x", "operator": "Exists"}]});
        assert_eq!(Selector::stated(&stated), "app=a,track notin (canary),x".parse().unwrap());
    }
}
