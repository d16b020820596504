//! Parses label selectors in the syntax of kubectl's `-l`. `kube` matches them, but has no parser.

use kube::core::Expression;
pub use kube::core::Selector;

/// Parses a selector such as `team=shop,tier in (web, api),!old`. An empty one selects everything.
pub fn parse(selector: &str) -> Result<Selector, String> {
    let mut is_in_set = false;
    let terms = selector.split(|character| {
        is_in_set = character == '(' || is_in_set && character != ')';
        character == ',' && !is_in_set
    });
    let parse_term = |term: &str| {
        expression(term).ok_or_else(|| {
            format!("{term:?} is not like team=shop, team!=shop, team, !team or team in (a,b)")
        })
    };
    terms.map(str::trim).filter(|term| !term.is_empty()).map(parse_term).collect()
}

fn expression(term: &str) -> Option<Expression> {
    let word = |word: &str| {
        let is_allowed = |it: char| it.is_ascii_alphanumeric() || "-_./".contains(it);
        Some(word.trim().to_owned()).filter(|it| it.chars().all(is_allowed))
    };
    let key = |key: &str| word(key).filter(|it| !it.is_empty());
    let set = |set: &str| {
        set.trim().strip_prefix('(')?.strip_suffix(')')?.split(',').map(word).collect::<Option<_>>()
    };
    Some(if let Some((name, value)) = term.split_once("!=") {
        Expression::NotEqual(key(name)?, word(value)?)
    } else if let Some((name, value)) = term.split_once("==").or(term.split_once('=')) {
        Expression::Equal(key(name)?, word(value)?)
    } else if let Some((name, values)) = term.split_once(" notin") {
        Expression::NotIn(key(name)?, set(values)?)
    } else if let Some((name, values)) = term.split_once(" in") {
        Expression::In(key(name)?, set(values)?)
    } else if let Some(name) = term.strip_prefix('!') {
        Expression::DoesNotExist(key(name)?)
    } else {
        Expression::Exists(key(term)?)
    })
}

#[cfg(test)]
mod tests {
    use kube::core::SelectorExt;

    use super::parse;

    #[test]
    fn selects_as_kubectl_does() {
        let labels = [("team".into(), "shop".into()), ("tier".into(), "web".into())].into();
        let selects = |selector: &str| parse(selector).unwrap().matches(&labels);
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
            assert!(parse(selector).is_err(), "{selector}");
        }
    }
}
