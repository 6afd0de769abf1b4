//! The code under test, continued: reading resources.

use serde_json::{Value, json};

use crate::pool::{Error, Key, Pool};

/// The most bytes of one resource, over all its contents.
pub(crate) const BUDGET: usize = 16;

impl Pool {
    /// The texts of a resource that the server lists.
    pub(crate) async fn read(&self, key: &Key, uri: &str) -> Result<Vec<String>, Error> {
        let entry = (key.clone(), uri.to_owned());
        if let Some(texts) = self.cache.borrow().get(&entry) {
            return Ok(texts.clone());
        }
        let result = self.with_session(key, async |client| {
            let listed = client.list("resources/list").await?;
            let templates = client.list("resources/templates/list").await?;
            if listed.iter().any(|it| it["uri"] == uri) || templates.iter().any(|it| fits(it, uri))
            {
                return client.request("resources/read", json!({"uri": uri})).await.map(Some);
            }
            Ok(None)
        });
        let texts = within_budget(&result.await?.ok_or(Error::Unlisted)?);
        self.cache.borrow_mut().insert(entry, texts.clone());
        Ok(texts)
    }
}

/// Whether `uri` fits a template with one variable, which stands for one segment.
fn fits(template: &Value, uri: &str) -> bool {
    let variable = || {
        let (before, rest) = template["uriTemplate"].as_str()?.split_once('{')?;
        uri.strip_prefix(before)?.strip_suffix(rest.split_once('}')?.1)
    };
    variable().is_some_and(|value| !value.is_empty() && !value.contains('/'))
}

fn within_budget(result: &Value) -> Vec<String> {
    let mut left = BUDGET;
    let contents = result["contents"].as_array().into_iter().flatten();
    let cut = |text: &str| {
        let kept = &text[..text.floor_char_boundary(left)];
        left -= kept.len();
        kept.to_owned()
    };
    contents.filter_map(|content| content["text"].as_str()).map(cut).collect()
}
