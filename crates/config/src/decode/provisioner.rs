//! `provisioner` and `connection` blocks.

use purlin_syntax::ast::ExprKind;
use purlin_syntax::{Block, Body, Content, StaticShape};

use super::{Decoder, take_blocks};
use crate::reference::{Reference, references};
use crate::{Provisioner, When};

const PROVISIONER: StaticShape =
    StaticShape::new(&["when", "on_failure"], &[("connection", 0), ("lifecycle", 0), ("_", 0)]);
const CONNECTION_TYPE: StaticShape = StaticShape::new(&["type"], &[]);

impl Decoder {
    /// Replaces each of the two if the block has any.
    pub(super) fn provisioners(
        &mut self,
        content: &mut Content,
        provisioners: &mut Vec<Provisioner>,
        connection: &mut Option<Body>,
    ) {
        let found: Vec<_> = take_blocks(content, "provisioner")
            .iter()
            .map(|block| self.provisioner(block))
            .collect();
        if let Some(body) = self.connection(content) {
            if found.iter().any(|provisioner| provisioner.when == When::Destroy) {
                self.check_destroy_references(&body);
            }
            *connection = Some(body);
        }
        if !found.is_empty() {
            *provisioners = found;
        }
    }

    fn provisioner(&mut self, block: &Block) -> Provisioner {
        let kind = block.labels[0].clone();
        if matches!(&*kind.name, "chef" | "habitat" | "puppet" | "salt-masterless") {
            let detail = format!(
                "The \"{}\" provisioner no longer exists. Run the tool with \"remote-exec\".",
                kind.name
            );
            self.error(kind.span, "Removed provisioner", detail);
        }
        let (mut content, body) = self.meta_arguments(&block.body, &PROVISIONER);
        let connection = self.connection(&mut content);
        let continue_on_failure =
            self.choice(&content, "on_failure", ["continue", "fail"]) == Some("continue");
        let when = match self.choice(&content, "when", ["create", "destroy"]) {
            Some("destroy") => When::Destroy,
            _ => When::Create,
        };
        if when == When::Destroy {
            connection.iter().chain([&body]).for_each(|body| self.check_destroy_references(body));
        }
        self.refuse_remaining_blocks(&content, block);
        Provisioner { kind, body, connection, when, continue_on_failure, span: block.header }
    }

    /// WinRM gets only a warning here, since objects that exist already never connect again.
    fn connection(&mut self, content: &mut Content) -> Option<Body> {
        let body = self.single_block(content, "connection")?.body;
        if let Some(kind) = body.partial_content(&CONNECTION_TYPE).0.get("type")
            && matches!(&kind.literal().kind, ExprKind::String(text) if &**text == "winrm")
        {
            let detail = "A provisioner that uses this one will fail, and taint a new object. \
                          Connect with type = \"ssh\" and target_platform = \"windows\".";
            self.warn(kind.expr.span, "WinRM connections are not supported", detail);
        }
        Some(body)
    }

    fn check_destroy_references(&mut self, body: &Body) {
        let outlives_destroy = |reference: &Reference| {
            matches!(reference.root, "self" | "path" | "terraform" | "tofu")
                || reference.is_instance_key()
        };
        for attribute in body.attributes().0 {
            if !references(&attribute.expr).iter().all(outlives_destroy) {
                let detail = "A destroy provisioner and its connection can refer only to self, count.index and each.key: \
                              anything else may be gone by the time that it runs.";
                self.error(
                    attribute.expr.span,
                    "Invalid reference from destroy provisioner",
                    detail,
                );
            }
        }
    }
}
