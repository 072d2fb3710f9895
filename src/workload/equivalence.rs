//! Whether the API server would store two specs alike. A manifest leaves out defaults, and spells a quantity
//! as it likes.

use serde_json::Value;

/// Fields whose default depends on other fields. Leaving one out is taken for no change.
const DERIVED: [&str; 5] = ["apiVersion", "hostPort", "imagePullPolicy", "kind", "serviceAccount"];
const DEFAULTS: [(&str, &str); 18] = [
    ("defaultMode", "420"),
    ("divisor", "0"),
    ("dnsPolicy", "ClusterFirst"),
    ("expirationSeconds", "3600"),
    ("failureThreshold", "3"),
    ("path", "/"),
    ("periodSeconds", "10"),
    ("phase", "Pending"),
    ("protocol", "TCP"),
    ("restartPolicy", "Always"),
    ("schedulerName", "default-scheduler"),
    ("scheme", "HTTP"),
    ("successThreshold", "1"),
    ("terminationGracePeriodSeconds", "30"),
    ("terminationMessagePath", "/dev/termination-log"),
    ("terminationMessagePolicy", "File"),
    ("timeoutSeconds", "1"),
    ("volumeMode", "Filesystem"),
];
/// Those of the fields that are dropped when they are false or 0. The others are kept.
const OMITTED_IF_ZERO: [&str; 10] = [
    "hostIPC",
    "hostNetwork",
    "hostPID",
    "initialDelaySeconds",
    "port",
    "readOnly",
    "stdin",
    "stdinOnce",
    "tty",
    "weight",
];

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

/// In thousandths, rounded up, as Kubernetes keeps it.
pub fn quantity(value: &Value) -> Option<i128> {
    let text = text(value);
    let (number, suffix) =
        text.split_at_checked(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()))?;
    let power =
        |units: [&str; 6]| units.iter().position(|unit| *unit == suffix).map(|place| place as u32 + 1);
    let thousandths =
        match (suffix, power(["k", "M", "G", "T", "P", "E"]), power(["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"])) {
            ("m", ..) => 1,
            ("", ..) => 1000,
            (_, Some(power), _) => 1000 * 1000i128.pow(power),
            (.., Some(power)) => 1000 * 1024i128.pow(power),
            _ => 10i128.checked_pow(suffix.strip_prefix(['e', 'E'])?.parse::<u32>().ok()?.checked_add(3)?)?,
        };
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let scale = 10i128.checked_pow(fraction.len().try_into().ok()?)?;
    Some(
        format!("{whole}{fraction}")
            .parse::<i128>()
            .ok()?
            .checked_mul(thousandths)?
            .checked_add(scale - 1)?
            / scale,
    )
}

fn is_as_if_absent(key: &str, value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Object(fields) => {
            key != "emptyDir" && fields.iter().all(|(key, value)| is_as_if_absent(key, value))
        }
        Value::Array(items) => items.is_empty(),
        Value::Bool(false) | Value::Number(_) if OMITTED_IF_ZERO.contains(&key) => {
            *value == false || *value == 0
        }
        _ => *value == "" || DERIVED.contains(&key) || DEFAULTS.contains(&(key, &text(value))),
    }
}

fn are_alike(field: &str, one: &Value, other: &Value) -> bool {
    match (one, other) {
        // Their keys are the user's, and mean nothing to the server.
        (Value::Object(_), Value::Object(_))
            if ["labels", "annotations", "nodeSelector"].contains(&field) =>
        {
            one == other
        }
        (Value::Object(_), Value::Object(_)) => [(one, other), (other, one)].iter().all(|(this, that)| {
            this.as_object().into_iter().flatten().all(|(key, value)| match &that[key] {
                Value::Null => is_as_if_absent(key, value),
                theirs
                    if ["limits", "requests"].contains(&field)
                        || ["sizeLimit", "divisor"].contains(&key.as_str()) =>
                {
                    value == theirs || quantity(value).is_some() && quantity(value) == quantity(theirs)
                }
                // The other way round has compared the rest.
                theirs => std::ptr::eq(*this, other) || value.is_null() || are_alike(key, value, theirs),
            })
        }),
        (Value::Array(ours), Value::Array(theirs)) => {
            ours.len() == theirs.len()
                && ours.iter().zip(theirs).all(|(one, other)| are_alike(field, one, other))
        }
        _ => one == other,
    }
}

pub fn is_equivalent(one: &Value, other: &Value) -> bool {
    are_alike("", one, other)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    proptest::proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn every_spelling_of_a_quantity_is_the_same_and_no_text_panics(number in 0..1_000_000i128, text in "[0-9.]{0,45}[kKMEeim+-]{0,2}[0-9]{0,11}") {
            let read = |text: String| quantity(&text.into());
            for spelling in [format!("{number}k"), format!("{number}e3"), format!("{number}000000m"), format!("{}.{:03}M", number / 1000, number % 1000)] {
                proptest::prop_assert_eq!(read(spelling), Some(number * 1_000_000));
            }
            proptest::prop_assert_eq!(read(format!("{number}Mi")), read(format!("{}Ki", number * 1024)));
            proptest::prop_assert!(read(text).is_none_or(|thousandths| thousandths >= 0));
        }
    }

    #[test]
    fn defaults_and_spellings_make_no_difference_and_all_else_does() {
        let limit = |cpu: Value| json!({"limits": {"cpu": cpu}});
        for (one, other, same) in [
            (
                json!({"ports": [{"containerPort": 80}]}),
                json!({"ports": [{"containerPort": 80, "protocol": "TCP"}]}),
                true,
            ),
            (
                json!({"ports": [{"containerPort": 80}]}),
                json!({"ports": [{"containerPort": 80, "protocol": "UDP"}]}),
                false,
            ),
            (json!({"readOnly": false, "env": [], "affinity": null}), json!({"securityContext": {}}), true),
            (json!({"automountServiceAccountToken": false}), json!({}), false),
            (json!({"imagePullPolicy": "Always"}), json!({"imagePullPolicy": "Never"}), false),
            (json!({"labels": {"kind": "a"}}), json!({"labels": {}}), false),
            (json!({"args": ["a"]}), json!({"args": ["a", "b"]}), false),
            (json!({"value": "1"}), json!({"value": "1000m"}), false),
            (limit(json!(0.5)), limit(json!("500m")), true),
            (limit(json!("1Gi")), limit(json!("1024Mi")), true),
            (limit(json!("1e3")), limit(json!("1k")), true),
            (limit(json!("1G")), limit(json!("1Gi")), false),
            (limit(json!("1e99")), limit(json!("x")), false),
        ] {
            assert_eq!(
                [is_equivalent(&one, &other), is_equivalent(&other, &one)],
                [same; 2],
                "{one} and {other}"
            );
        }
    }
}
