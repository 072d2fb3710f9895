//! Reads a command line of Helm 3 or 4, as far as reselect has to understand it.

use crate::cli::Error;
use crate::cli::change::dns_name;
use crate::cli::connection::{Connection, Overrides};

/// The flags of `upgrade` and `rollback` whose value may be the next word. Any other is taken to have none.
const VALUED: &str = "ca-file cert-file description history-max key-file keyring labels output password post-renderer
    post-renderer-args repo server-side set set-file set-json set-literal set-string timeout username values version";
/// The same for the flags that every command of Helm takes.
const VALUED_GLOBAL: &str = "burst-limit color colour content-cache kube-apiserver kube-as-group kube-as-user kube-ca-file
    kube-context kube-tls-server-name kube-token kubeconfig namespace qps registry-config repository-cache repository-config";
const SKIP_VERIFICATION: &str = "kube-insecure-skip-tls-verify";
const SHORT: [(char, &str); 6] =
    [('f', "values"), ('h', "help"), ('i', "install"), ('l', "labels"), ('n', "namespace"), ('o', "output")];

fn is_among(list: &str, name: &str) -> bool {
    list.split_whitespace().any(|known| known == name)
}

/// Under its long name.
#[derive(Clone, Debug, PartialEq)]
pub struct Flag {
    pub name: String,
    pub value: Option<String>,
}

impl Flag {
    pub fn new(name: &str, value: Option<&str>) -> Self {
        Self { name: name.into(), value: value.map(Into::into) }
    }

    pub fn is_global(&self) -> bool {
        is_among(VALUED_GLOBAL, &self.name) || self.name == SKIP_VERIFICATION
    }

    pub fn word(&self) -> String {
        self.value.as_ref().map_or(format!("--{}", self.name), |value| format!("--{}={value}", self.name))
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Words {
    /// The command and its arguments.
    pub positional: Vec<String>,
    pub flags: Vec<Flag>,
    /// The flags that are reselect's.
    pub own: Vec<Flag>,
}

fn is_yes(value: &str) -> bool {
    !["false", "f", "0", "none", "hookonly"].contains(&value.to_lowercase().as_str())
}

impl Words {
    /// `own` has reselect's flags.
    pub fn read(words: &[String], own: &clap::Command) -> Result<Self, Error> {
        let own = |name: &str| own.get_arguments().find(|argument| argument.get_long() == Some(name));
        let has_a_value = |name: &str| match own(name) {
            Some(argument) => argument.get_action().takes_values(),
            None => is_among(VALUED, name) || is_among(VALUED_GLOBAL, name),
        };
        let (mut read, mut words) = (Self::default(), words.iter());
        while let Some(word) = words.next() {
            let mut flags = Vec::new();
            match (word.strip_prefix("--"), word.strip_prefix('-').filter(|rest| !rest.is_empty())) {
                (Some(""), _) => read.positional.extend(words.by_ref().cloned()),
                (Some(long), _) => flags
                    .push(long.split_once('=').map_or(Flag::new(long, None), |(n, v)| Flag::new(n, Some(v)))),
                (None, Some(mut letters)) => {
                    while let Some((name, rest)) =
                        SHORT.iter().find_map(|(letter, name)| Some((name, letters.strip_prefix(*letter)?)))
                    {
                        let value = rest
                            .strip_prefix('=')
                            .or(Some(rest).filter(|rest| has_a_value(name) && !rest.is_empty()));
                        flags.push(Flag::new(name, value));
                        letters = if value.is_some() { "" } else { rest };
                    }
                    // It may be of a command that is only passed on. Otherwise Helm refuses it.
                    flags.extend(letters.chars().next().map(|letter| Flag::new(&letter.to_string(), None)));
                }
                (None, None) => read.positional.push(word.clone()),
            }
            for mut flag in flags {
                if flag.value.is_none() && has_a_value(&flag.name) {
                    let value =
                        words.next().ok_or_else(|| Error::Other(format!("--{} needs a value", flag.name)))?;
                    flag.value = Some(value.clone());
                }
                if own(&flag.name).is_some() { &mut read.own } else { &mut read.flags }.push(flag);
            }
        }
        Ok(read)
    }

    fn last(&self, name: &str) -> Option<&Flag> {
        self.flags.iter().rfind(|flag| flag.name == name)
    }

    pub fn value(&self, name: &str) -> Option<&str> {
        self.last(name)?.value.as_deref()
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.last(name).is_some_and(|flag| flag.value.as_deref().is_none_or(is_yes))
    }

    pub fn without(&self, names: &[&str]) -> Self {
        let flags = self.flags.iter().filter(|flag| !names.contains(&flag.name.as_str()));
        Self { flags: flags.cloned().collect(), ..self.clone() }
    }

    pub fn with(mut self, name: &str, value: Option<&str>) -> Self {
        self.flags.push(Flag::new(name, value));
        self
    }

    /// Another command for the same cluster, with those of the other flags that are `kept`.
    pub fn other(&self, positional: &[&str], kept: &[&str]) -> Self {
        let flags = self.flags.iter().filter(|flag| flag.is_global() || kept.contains(&flag.name.as_str()));
        let positional = positional.iter().map(ToString::to_string).collect();
        Self { positional, flags: flags.cloned().collect(), own: Vec::new() }
    }

    /// The cluster and the login that Helm will use. `variable` reads the environment.
    pub fn connection(&self, variable: impl Fn(&str) -> Option<String>) -> Result<Connection, Error> {
        let setting = |flag, name| {
            self.value(flag).map(String::from).or_else(|| variable(name)).filter(|v| !v.is_empty())
        };
        let server = setting("kube-apiserver", "HELM_KUBEAPISERVER")
            .map(|text| if text.contains("://") { text } else { format!("https://{text}") }.parse())
            .transpose()
            .map_err(|why| Error::Other(format!("Helm's API server is no URL: {why}")))?;
        let given = self.flags.iter().filter(|flag| flag.name == "kube-as-group");
        let mut groups = Vec::from_iter(given.filter_map(|flag| flag.value.clone()));
        if groups.is_empty() {
            let listed = variable("HELM_KUBEASGROUPS").unwrap_or_default();
            groups.extend(listed.split(',').filter(|group| !group.is_empty()).map(String::from));
        }
        let is_skipped_anyway = || {
            variable("HELM_KUBEINSECURE_SKIP_TLS_VERIFY")
                .is_some_and(|v| ["true", "t", "1"].contains(&&*v.to_lowercase()))
        };
        let overrides = Overrides {
            server,
            server_name: setting("kube-tls-server-name", "HELM_KUBETLS_SERVER_NAME"),
            authority: setting("kube-ca-file", "HELM_KUBECAFILE").map(Into::into),
            skips_verification: self
                .last(SKIP_VERIFICATION)
                .map_or_else(is_skipped_anyway, |_| self.is_on(SKIP_VERIFICATION)),
            token: setting("kube-token", "HELM_KUBETOKEN"),
            user: setting("kube-as-user", "HELM_KUBEASUSER"),
            groups,
        };
        let namespace = setting("namespace", "HELM_NAMESPACE").map(|name| dns_name(&name)).transpose();
        Ok(Connection {
            namespace: namespace.map_err(|why| Error::Other(format!("--namespace: {why}")))?,
            context: setting("kube-context", "HELM_KUBECONTEXT"),
            kubeconfig: self.value("kubeconfig").filter(|path| !path.is_empty()).map(Into::into),
            overrides,
        })
    }
}

#[cfg(test)]
mod tests {
    use clap::{Arg, ArgAction};

    use super::*;

    fn read(line: &str) -> Words {
        let own =
            [Arg::new("accept").long("accept"), Arg::new("local").long("local").action(ArgAction::SetTrue)];
        let words = Vec::from_iter(line.split(' ').map(String::from));
        Words::read(&words, &clap::Command::new("own").args(own)).unwrap()
    }

    #[test]
    fn flags_are_found_wherever_and_however_they_are_written() {
        let expected = read("upgrade a b --install --namespace=shop --values=- --accept=svc/web --local");
        assert_eq!((expected.positional.len(), expected.flags.len(), expected.own.len()), (3, 3, 2));
        for line in [
            "upgrade -i -n shop -f - --accept svc/web a --local b",
            "--install --namespace shop upgrade --values - --accept svc/web --local -- a b",
            "upgrade a -inshop b -f=- --accept svc/web --local",
            "upgrade -in shop a b -f- --accept svc/web --local",
        ] {
            assert_eq!(read(line), expected, "{line}");
        }
    }

    #[test]
    fn a_value_is_never_taken_for_a_flag_and_the_last_flag_wins() {
        for (line, is_on) in [
            ("--atomic", true),
            ("--description --atomic", false),
            ("--atomic --atomic=false", false),
            ("--atomic=0 --atomic=True", true),
        ] {
            assert_eq!(read(line).is_on("atomic"), is_on, "{line}");
        }
    }

    #[test]
    fn flags_outrank_helms_variables_and_an_empty_variable_says_nothing() {
        let variable = |name: &str| match name {
            "HELM_NAMESPACE" | "HELM_KUBECONTEXT" => Some("set".to_string()),
            "HELM_KUBEASGROUPS" => Some("a,b".into()),
            _ => Some(String::new()),
        };
        let Connection { namespace, context, overrides, .. } =
            read("upgrade -n flag").connection(variable).unwrap();
        assert_eq!([namespace.as_deref(), context.as_deref()], [Some("flag"), Some("set")]);
        assert_eq!(overrides.groups, ["a", "b"]);
        assert!(overrides.server.is_none() && overrides.token.is_none() && !overrides.skips_verification);
    }
}
