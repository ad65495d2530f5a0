//! The demo's batch: the pages of a catalog are laid out side by side, and bound when all are done.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::is_replay;
use crate::{Batch, Command, Context, Envelope, HandlerError, HandlerResult, Worker};

const PAGES: u64 = 20;

pub(super) fn add_handlers(worker: Worker) -> Worker {
    worker.handle(print_catalog).handle(lay_out_page).handle(bind_catalog)
}

#[derive(Serialize, Deserialize)]
pub(super) struct PrintCatalog {
    pub catalog: String,
    /// The page that fails until it is replayed.
    pub bad_page: Option<u64>,
}

impl Command for PrintCatalog {
    const TYPE: &str = "Demo.PrintCatalog";
}

async fn print_catalog(PrintCatalog { catalog, bad_page }: PrintCatalog, context: Context) -> HandlerResult {
    let page = |page| {
        Envelope::from(&LayOutPage { page, lacks_photo: bad_page == Some(page) }).id(format!("{catalog}-page-{page}"))
    };
    let bind = Envelope::from(&BindCatalog {}).id(format!("{catalog}-bind"));
    Batch::new(&catalog).members((1..=PAGES).map(page)).then(bind).send(&context)
}

#[derive(Serialize, Deserialize)]
struct LayOutPage {
    page: u64,
    lacks_photo: bool,
}

impl Command for LayOutPage {
    const TYPE: &str = "Demo.LayOutPage";
}

#[derive(Serialize, Deserialize)]
struct Page {
    products: u64,
}

async fn lay_out_page(LayOutPage { page, lacks_photo }: LayOutPage, context: Context) -> HandlerResult<Page> {
    sleep(Duration::from_millis(fastrand::u64(200..2000))).await;
    if lacks_photo && !is_replay(&context) {
        return Err(HandlerError::give_up(format!("the photo for page {page} has not been uploaded")));
    }
    Ok(Page { products: 4 + page % 5 })
}

#[derive(Serialize, Deserialize)]
struct BindCatalog {}

impl Command for BindCatalog {
    const TYPE: &str = "Demo.BindCatalog";
}

async fn bind_catalog(_: BindCatalog, context: Context) -> HandlerResult<Value> {
    let pages: Vec<Page> = Batch::results(&context).await?;
    Ok(json!({ "pages": pages.len(), "products": pages.iter().map(|page| page.products).sum::<u64>() }))
}
