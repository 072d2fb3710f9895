//! Labels that change from release to release, and so must not be in a selector.

use super::Selector;

/// Kubernetes and Argo Rollouts select by these on purpose.
const HASHES: [&str; 3] = ["pod-template-hash", "controller-revision-hash", "rollouts-pod-template-hash"];
const VERSIONS: [&str; 6] = ["version", "appversion", "chartversion", "ver", "tag", "imagetag"];
/// These mostly hold a name, which may have any digits in it.
const NAMES: [&str; 2] = ["release", "run"];
const COMMITS: [&str; 10] =
    ["commit", "gitcommit", "sha", "gitsha", "git", "revision", "rev", "ref", "checksum", "hash"];
const BUILDS: [&str; 8] =
    ["build", "buildid", "buildnumber", "pipeline", "revision", "timestamp", "date", "deployed"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Volatility {
    Chart,
    Version,
    Commit,
    Build,
}

impl Volatility {
    /// Completes "which changes with ...".
    pub fn cause(self) -> &'static str {
        match self {
            Self::Chart => "each version of the chart",
            Self::Version => "each version of the application",
            Self::Commit => "each commit",
            Self::Build => "each build",
        }
    }
}

/// How many numbers the version has with which the text begins, as `v1.2.3-rc1` has three.
fn version_parts(text: &str) -> usize {
    let text = text.strip_prefix('v').unwrap_or(text);
    let numbers = text.split(|c: char| !c.is_ascii_digit() && c != '.').next().unwrap_or_default();
    numbers.split('.').take_while(|part| !part.is_empty()).count()
}

/// What says most is the key. A value such as `v1` or `blue` names a track, which lasts.
pub fn volatility(key: &str, value: &str) -> Option<Volatility> {
    let name = key.rsplit('/').next().unwrap_or(key);
    let spaced = name.replace(|c: char| !c.is_alphanumeric(), " ");
    let humps = String::from_iter(
        spaced.chars().flat_map(|c| c.is_uppercase().then_some(' ').into_iter().chain([c])),
    );
    let said = format!("{spaced} {humps}").to_lowercase();
    let says = |words: &[&str]| said.split(' ').any(|word| words.contains(&word));
    let is_hex = |text: &str| {
        text.len() >= 7
            && text.chars().all(|c| c.is_ascii_hexdigit())
            && text.contains(|c: char| c.is_ascii_digit())
    };
    let has_hex =
        value.split(['-', '_', '.']).next_back().is_some_and(is_hex) && value.matches('-').count() < 4;
    let is_number =
        value.starts_with(|c: char| c.is_ascii_digit()) && !value.contains(|c: char| c.is_ascii_lowercase());
    let has_a_dotted_number = value.match_indices('.').any(|(at, _)| {
        value.split_at_checked(at).is_some_and(|(head, tail)| {
            head.ends_with(|c: char| c.is_ascii_digit()) && version_parts(tail.trim_start_matches('.')) > 0
        })
    });
    let digits = value.split(|c: char| !c.is_ascii_digit()).map(str::len).max().unwrap_or_default();
    let names_a_version = value.split('-').skip(1).any(|part| version_parts(part) >= 2);
    match () {
        _ if HASHES.contains(&key) => None,
        _ if says(&["chart"]) && names_a_version => Some(Volatility::Chart),
        _ if says(&["chart", "chartversion"]) && version_parts(value) >= 2 => Some(Volatility::Chart),
        _ if says(&BUILDS) && is_number && version_parts(value) == 1 => Some(Volatility::Build),
        _ if says(&COMMITS) && has_hex => Some(Volatility::Commit),
        _ if says(&NAMES) && version_parts(value) >= 2 => Some(Volatility::Version),
        _ if (says(&VERSIONS) || says(&BUILDS)) && has_hex && digits < 7 => Some(Volatility::Commit),
        _ if says(&VERSIONS) && (has_a_dotted_number || digits > 2 || is_number && digits > 1) => {
            Some(Volatility::Version)
        }
        _ if says(&BUILDS) && (has_a_dotted_number || digits > 2) => Some(Volatility::Build),
        _ if key == "app.kubernetes.io/version" && version_parts(value) == 1 && !value.starts_with('v') => {
            Some(Volatility::Version)
        }
        _ if value.len() == 40 && is_hex(value) => Some(Volatility::Commit),
        _ => None,
    }
}

/// One term of a selector that asks for such a label.
#[derive(Clone, Debug, PartialEq)]
pub struct Volatile {
    pub key: String,
    pub value: String,
    pub volatility: Volatility,
}

impl Volatile {
    pub fn terms_of(selector: &Selector) -> Vec<Self> {
        let term =
            |(key, value): (String, String)| Some(Self { volatility: volatility(&key, &value)?, key, value });
        selector.as_labels().match_labels.into_iter().filter_map(term).collect()
    }

    /// A workload that is named after the value is replaced by the next release, and so never changes its selector.
    pub fn is_in_the_name(&self, name: &str) -> bool {
        let dashed = |text: &str| text.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        let (value, name) =
            (dashed(self.value.strip_prefix('v').unwrap_or(&self.value)), format!("-{}-", dashed(name)));
        if self.volatility == Volatility::Commit {
            return name.contains(value.get(..7).unwrap_or(&value));
        }
        [value.replace('-', ""), value]
            .iter()
            .any(|value| ["-", "-v"].iter().any(|lead| name.contains(&format!("{lead}{value}-"))))
    }

    /// For a plan that gives the workload of this name that selector.
    pub fn warnings(kind: &str, name: &str, selector: &Selector) -> Vec<String> {
        let terms = Self::terms_of(selector).into_iter().filter(|term| !term.is_in_the_name(name));
        let warning = |term: Self| {
            format!(
                "the new selector of {kind} {name} has {term}, so it would need another migration then. Leave {} out of it",
                term.key
            )
        };
        terms.map(warning).collect()
    }
}

impl std::fmt::Display for Volatile {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}={}, which changes with {}", self.key, self.value, self.volatility.cause())
    }
}

#[cfg(test)]
mod tests {
    use super::Volatility::*;
    use super::*;

    #[test]
    fn the_key_and_the_value_tell_together() {
        for (label, expected) in [
            ("helm.sh/chart=web-1.2.3", Some(Chart)),
            ("chart=my-web-0.1.0_build5", Some(Chart)),
            ("chart-version=2.1", Some(Chart)),
            ("chart=web", None),
            ("app.kubernetes.io/version=1.27", Some(Version)),
            ("app.kubernetes.io/version=16", Some(Version)),
            ("version=v1.4.0-rc1", Some(Version)),
            ("appVersion=2024.06.1", Some(Version)),
            ("tags.datadoghq.com/version=1532", Some(Version)),
            ("app.kubernetes.io/version=RELEASE.2024-01-01T00-00-00Z", Some(Version)),
            ("app.kubernetes.io/version=v20240101", Some(Version)),
            ("app.kubernetes.io/version=pg16.2", Some(Version)),
            ("version=release-1.2.3", Some(Version)),
            ("version=42", Some(Version)),
            ("release=1.2.3", Some(Version)),
            ("release=pr-20240101", None),
            ("release=2048", None),
            ("run=2048", None),
            ("build=main-123", Some(Build)),
            ("releaseRevision=3", Some(Build)),
            ("commitSha=3f2a1bc", Some(Commit)),
            ("version=v1", None),
            ("version=2", None),
            ("version=blue", None),
            ("app.kubernetes.io/version=v2", None),
            ("release=production", None),
            ("release=web-2", None),
            ("git-commit=3f2a1bc", Some(Commit)),
            ("version=main-3f2a1bc9", Some(Commit)),
            ("origin=da39a3ee5e6b4b0d3255bfef95601890afd80709", Some(Commit)),
            ("git-ref=feedback", None),
            ("pod-template-hash=5d8f7b6c49", None),
            ("istio.io/rev=1-20", None),
            ("app.example.com/build-number=4711", Some(Build)),
            ("buildId=20261231.4", Some(Build)),
            ("helm.sh/revision=7", Some(Build)),
            ("run=nginx", None),
            ("run=web-2", None),
            ("shard=1234567", None),
            ("app=s3", None),
        ] {
            let (key, value) = label.split_once('=').unwrap();
            assert_eq!(volatility(key, value), expected, "{label}");
        }
    }
}
