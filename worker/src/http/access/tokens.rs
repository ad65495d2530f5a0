//! Tokens that are written in the settings.

use ackwell_store::audit::ANONYMOUS;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::{roles::Caller, settings::StaticToken};
use crate::support::setting::SettingsError;

const SHORTEST: usize = 12;

/// Digests are compared, so that the time of a comparison tells neither a token's length nor its start.
pub(super) struct Tokens(Vec<([u8; 32], Caller)>);

impl Tokens {
    pub fn new(tokens: &[StaticToken]) -> Result<Self, SettingsError> {
        let mut known: Vec<([u8; 32], Caller)> = Vec::new();
        for (index, StaticToken { name, role, token }) in tokens.iter().enumerate() {
            let wrong = |key, problem: &str| Err(SettingsError::of(&format!("auth.tokens[{index}].{key}"), problem));
            let (token, digest) = (token.expose(), digest(token.expose()));
            if name.trim().is_empty() || name.len() > 100 || name.contains(char::is_control) || name == ANONYMOUS {
                return wrong("name", "a name has 1 to 100 bytes and no control characters, and is not `anonymous`");
            }
            if token.len() < SHORTEST {
                let problem = format!("has fewer than {SHORTEST} characters; make one with `openssl rand -hex 24`");
                return wrong("token", &problem);
            }
            if !token.bytes().all(|byte| byte.is_ascii_graphic()) {
                return wrong("token", "must fit in an HTTP header: use ASCII without spaces");
            }
            if let Some(earlier) = known.iter().position(|(other, _)| *other == digest) {
                return wrong("token", &format!("is the same as that of `auth.tokens[{earlier}]`; give each its own"));
            }
            known.push((digest, Caller { name: name.clone(), role: Some(*role) }));
        }
        Ok(Self(known))
    }

    pub fn caller(&self, token: &str) -> Option<Caller> {
        let shown = digest(token);
        let mut found = None;
        for (known, caller) in &self.0 {
            if known.ct_eq(&shown).into() {
                found = Some(caller);
            }
        }
        found.cloned()
    }
}

fn digest(token: &str) -> [u8; 32] {
    Sha256::digest(token).into()
}
