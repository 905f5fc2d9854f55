//! What all lists share: their order and their pages.

use drover_model::{Id, Index};
use drover_rpc::{Answer, Error, Options};
use drover_storage::{State, Topic};

use crate::pipeline::Call;

pub struct Page<T> {
    items: Vec<T>,
    next_token: String,
}

impl Call<'_> {
    /// A blocking read of one page, which `wrap` makes into the reply.
    pub(super) async fn list<T, R>(
        &self,
        topic: Topic,
        page: impl FnOnce(&State) -> Page<T>,
        wrap: impl FnOnce(Vec<T>) -> R,
    ) -> Result<Answer<R>, Error> {
        if !self.options.filter.is_empty() {
            return Err(Error::unsupported("filter expressions are not supported"));
        }
        self.filtered_list(topic, page, wrap).await
    }

    /// The same, where `page` has seen to the caller's filter.
    pub(super) async fn filtered_list<T, R>(
        &self,
        topic: Topic,
        page: impl FnOnce(&State) -> Page<T>,
        wrap: impl FnOnce(Vec<T>) -> R,
    ) -> Result<Answer<R>, Error> {
        let Answer { mut meta, value } = self.read(topic, |state| Ok(page(state))).await?;
        meta.next_token = value.next_token;
        Ok(Answer { meta, value: wrap(value.items) })
    }
}

impl<T> Page<T> {
    /// Orders `rows` by their tokens, and keeps the page that `options` asks for.
    pub fn of(
        rows: impl Iterator<Item = T>,
        token: impl Fn(&T) -> String,
        options: &Options,
    ) -> Self {
        let Options { next_token: from, reverse, per_page, .. } = options;
        let is_ahead = |token: &String| {
            from.is_empty() || if *reverse { token <= from } else { token >= from }
        };
        let mut rows: Vec<_> =
            rows.map(|row| (token(&row), row)).filter(|(token, _)| is_ahead(token)).collect();
        rows.sort_unstable_by(|(a, _), (b, _)| if *reverse { b.cmp(a) } else { a.cmp(b) });
        let length = if *per_page == 0 { rows.len() } else { *per_page as usize };
        let next_token = rows.get(length).map(|(token, _)| token.clone()).unwrap_or_default();
        Self { items: rows.into_iter().take(length).map(|(_, row)| row).collect(), next_token }
    }

    /// Turns the rows into what the caller sees. Only those on the page pay for it.
    pub fn show<U>(self, show: impl FnMut(T) -> Option<U>) -> Page<U> {
        Page {
            items: self.items.into_iter().filter_map(show).collect(),
            next_token: self.next_token,
        }
    }
}

/// The token of a list that runs from the oldest to the newest.
pub fn by_age(create_index: Index, id: impl Id) -> String {
    format!("{create_index:020}.{id}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_cover_each_row_once_in_either_direction() {
        for (reverse, expected) in [(false, ["ab", "cd", "e"]), (true, ["ed", "cb", "a"])] {
            let mut options = Options { per_page: 2, reverse, ..Options::default() };
            for (number, expected) in expected.into_iter().enumerate() {
                let page = Page::of("daceb".chars(), char::to_string, &options);
                assert_eq!(String::from_iter(page.items), expected);
                assert_eq!(page.next_token.is_empty(), number == 2);
                options.next_token = page.next_token;
            }
        }
    }
}
