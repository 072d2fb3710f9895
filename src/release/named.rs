//! An object as a user names it on the command line.

const SHORT_NAMES: [(&str, &str); 9] = [
    ("cj", "cronjob"),
    ("cm", "configmap"),
    ("deploy", "deployment"),
    ("ds", "daemonset"),
    ("netpol", "networkpolicy"),
    ("pdb", "poddisruptionbudget"),
    ("pvc", "persistentvolumeclaim"),
    ("sts", "statefulset"),
    ("svc", "service"),
];

#[derive(Clone, Debug)]
pub struct Named {
    kind: String,
    name: String,
}

impl std::str::FromStr for Named {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parts = text.split_once('/').filter(|(kind, name)| !kind.is_empty() && !name.is_empty());
        let (kind, name) = parts.ok_or("write KIND/NAME, such as Service/web")?;
        Ok(Self { kind: kind.into(), name: name.into() })
    }
}

impl std::fmt::Display for Named {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.kind, self.name)
    }
}

impl Named {
    /// Whether it is the object of this kind and name, such as `Service web`.
    pub fn is(&self, title: &str) -> bool {
        let Some((kind, _)) = title.split_once(' ').filter(|(_, name)| *name == self.name) else {
            return false;
        };
        let (kind, typed) =
            (kind.to_lowercase(), self.kind.split('.').next().unwrap_or_default().to_lowercase());
        let plural = kind.strip_suffix('y').map_or(format!("{kind}s"), |stem| format!("{stem}ies"));
        typed == kind || typed == plural || SHORT_NAMES.contains(&(&typed, &kind))
    }

    /// The argument for this object, safe to paste into a shell.
    pub fn argument(title: &str) -> String {
        shell_word(&title.replacen(' ', "/", 1))
    }
}

/// The text as one word of a shell.
pub fn shell_word(text: &str) -> String {
    let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:=,".contains(c));
    if is_plain { text.into() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kind_is_spelled_as_for_kubectl() {
        for (typed, is_it) in [
            ("NetworkPolicy/web", true),
            ("netpol/web", true),
            ("networkpolicies.networking.k8s.io/web", true),
            ("Service/web", false),
            ("NetworkPolicy/web-2", false),
            ("NetworkPolicy/Web", false),
        ] {
            assert_eq!(typed.parse::<Named>().unwrap().is("NetworkPolicy web"), is_it, "{typed}");
        }
        assert!(["web", "/web", "svc/"].iter().all(|text| text.parse::<Named>().is_err()));
    }

    #[test]
    fn a_name_stays_text_in_a_shell() {
        assert_eq!(Named::argument("Role it's; rm x"), r"'Role/it'\''s; rm x'");
    }
}
