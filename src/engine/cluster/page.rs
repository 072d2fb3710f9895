//! Reads one page of a list an item at a time. Its hundred objects may have megabytes each.

use futures::{AsyncRead, AsyncReadExt};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::Failure;

const LEAST_READ_BYTES: usize = 256 << 10;
const ITEMS: &[u8] = br#""items":["#;

#[derive(Deserialize)]
struct Page<'a> {
    metadata: Metadata,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    /// The token for the next page.
    pub r#continue: String,
    pub resource_version: String,
}

/// The first item of this text, if it is whole and another follows.
fn first(text: &[u8]) -> Option<&str> {
    let item = serde_json::Deserializer::from_slice(text).into_iter::<&RawValue>().next()?.ok()?.get();
    (text.get(item.len()) == Some(&b',')).then_some(item)
}

pub async fn read<T>(
    mut body: impl AsyncRead + Unpin,
    convert: impl Fn(&str) -> serde_json::Result<T>,
) -> Result<(Vec<T>, Metadata), Failure> {
    let (mut text, mut items) = (Vec::new(), Vec::new());
    loop {
        let wanted = text.len().max(LEAST_READ_BYTES);
        let read = (&mut body).take(wanted as u64).read_to_end(&mut text).await;
        if read.map_err(|why| Failure::Unavailable(format!("can't reach the cluster: {why}")))? < wanted {
            break;
        }
        let Some(start) = text.windows(ITEMS.len()).position(|part| part == ITEMS) else { continue };
        let mut taken = start + ITEMS.len()..start + ITEMS.len();
        while let Some(item) = text.get(taken.end..).and_then(first) {
            items.push(convert(item)?);
            taken.end += item.len() + 1;
        }
        text.drain(taken);
    }
    let rest: Page = serde_json::from_slice(&text)?;
    for item in rest.items.into_iter().flatten() {
        items.push(convert(item.get())?);
    }
    Ok((items, rest.metadata))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[tokio::test]
    async fn every_item_comes_once_wherever_a_read_ends_and_a_page_that_breaks_off_fails() {
        for (count, bytes) in [(0, 0), (3, 10), (100, 9_000), (5, 300_000), (2, LEAST_READ_BYTES - 40)] {
            let items = Vec::from_iter((0..count).map(|n| json!({"items": [n], "text": "x".repeat(bytes)})));
            let (list, rest) = (format!(r#""items":{}"#, json!(items)), r#""metadata":{"continue":"next"}"#);
            for page in [format!("{{{list},{rest}}}\n"), format!("{{{rest},{list}}}\n")] {
                let parsed = |text| read(text, |item| serde_json::from_str::<Value>(item));
                let (found, metadata) = parsed(page.as_bytes()).await.unwrap();
                assert!(found == items && metadata.r#continue == "next");
                assert!(parsed(&page.as_bytes()[..page.len() - 3]).await.is_err());
            }
        }
    }
}
