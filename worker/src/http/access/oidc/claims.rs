//! From a token's claims to a name and a role.

use serde_json::Value;

use crate::http::access::{roles::Role, settings::OidcSettings};

pub(super) fn name<'a>(claims: &'a Value, settings: &OidcSettings) -> Option<&'a str> {
    let text = |key| claim(claims, key)?.as_str().filter(|name| !name.trim().is_empty());
    match &settings.name_claim {
        Some(key) => text(key),
        None => text("preferred_username").or_else(|| text("email")),
    }
    .or_else(|| text("sub"))
}

/// The highest role that the roles claim grants.
pub(super) fn role(claims: &Value, settings: &OidcSettings) -> Option<Role> {
    let key = settings.roles_claim.as_deref().unwrap_or("roles");
    let held: Vec<&str> = match claim(claims, key)? {
        Value::Array(values) => values.iter().filter_map(Value::as_str).collect(),
        // Only scopes are separated by spaces. Elsewhere, the group "former admin" would be an admin.
        Value::String(scopes) if matches!(key, "scope" | "scp") => scopes.split(' ').collect(),
        Value::String(value) => vec![value],
        _ => return None,
    };
    [Role::Admin, Role::Writer, Role::Reader].into_iter().find(|role| match &settings.roles {
        Some(mapping) => mapping.granting(*role).iter().any(|value| held.contains(&value.as_str())),
        None => held.contains(&role.name()),
    })
}

/// A claim by its whole name, which may be a URL, or else by a path with dots.
fn claim<'a>(claims: &'a Value, key: &str) -> Option<&'a Value> {
    claims.get(key).or_else(|| key.split('.').try_fold(claims, |value, part| value.get(part)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn settings(mut extra: Value) -> OidcSettings {
        extra["issuer"] = "https://id.example".into();
        extra["audience"] = "ackwell".into();
        serde_json::from_value(extra).unwrap()
    }

    #[test]
    fn the_highest_granted_role_counts() {
        let mapped = json!({"roles_claim": "realm.groups", "roles": {"reader": ["staff"], "writer": ["on call"]}});
        let url = "https://app.example/roles";
        for (extra, claims, expected) in [
            (json!({}), json!({"roles": ["reader", 7, "admin"]}), Some(Role::Admin)),
            (json!({}), json!({"roles": "writer"}), Some(Role::Writer)),
            (json!({}), json!({"roles": "former admin"}), None),
            (json!({}), json!({"roles": {"admin": false}}), None),
            (json!({}), json!({}), None),
            (json!({"roles_claim": "scope"}), json!({"scope": "openid reader"}), Some(Role::Reader)),
            (json!({"roles_claim": url}), json!({url: ["writer"]}), Some(Role::Writer)),
            (mapped.clone(), json!({"realm": {"groups": ["staff", "on call"]}}), Some(Role::Writer)),
            (mapped, json!({"realm": {"groups": ["admin"]}}), None),
        ] {
            assert_eq!(role(&claims, &settings(extra)), expected, "{claims}");
        }
    }

    #[test]
    fn a_caller_is_named_by_the_subject_when_nothing_better_is_there() {
        let claims = json!({"sub": "42", "preferred_username": "", "email": "ops@example.com"});
        assert_eq!(name(&claims, &settings(json!({}))), Some("ops@example.com"));
        assert_eq!(name(&claims, &settings(json!({"name_claim": "upn"}))), Some("42"));
    }
}
