//! Reads data sources.

use purlin_eval::{Failed, Ready};
use purlin_model::{Operation, RemoteObject, Reply, ResourceMode, Schema};
use purlin_syntax::{Diagnostics, Severity};
use purlin_value::Value;

use crate::marks::with_schema_marks;
use crate::object;
use crate::progress::object_id;
use crate::site::Site;
use crate::stored::Live;
use crate::validate::misplaced_ephemerals;

impl Site<'_> {
    /// Gives `None` for a failure inside a `check` block, which fails that check and nothing else.
    pub(crate) async fn read_data(
        &self,
        ready: &Ready<'_>,
        config: &Value,
    ) -> Result<Option<Live>, Failed> {
        self.run.report(misplaced_ephemerals(ready.block, config))?;
        let (plain, marks) = config.unmark_with_paths();
        let Reply { mut problems, .. } = {
            let _permit = self.permit().await?;
            self.provider.validate_resource(ResourceMode::Data, self.ty(), plain.clone()).await
        };
        let mut reply = Reply::new(None, Vec::new());
        if !problems.iter().any(|problem| problem.diagnostic.is_error()) {
            // The built-in provider has no `provider_meta`, and is told who is reading instead.
            let reader = self.is_builtin().then(|| Value::string(self.addr.instance.to_string()));
            let read =
                self.provider.read_data(self.ty(), plain, reader.or_else(|| self.meta.clone()));
            let id = |value: &Value| object_id(&self.mark(&value.mark_paths(&marks)));
            reply = self.watch(Operation::Read, None, read, id).await?;
        }
        reply.problems.append(&mut problems);
        if reply.has_errors() && ready.block.config.check.is_some() {
            return self.fail_check(ready, self.locate(reply.problems)).map(|()| None);
        }
        let value = self.accept(reply)?;
        // The built-in provider passes on the outputs that another root module has only planned.
        if value.is_null() || !(value.is_wholly_known() || self.is_builtin()) {
            return Err(self.fault(
                "Provider produced invalid object",
                "gave a null or partly unknown result",
            ));
        }
        Ok(Some(Live::new(RemoteObject::plain(value.mark_paths(&marks)))))
    }

    fn fail_check(&self, ready: &Ready<'_>, mut problems: Diagnostics) -> Result<(), Failed> {
        let errors = problems.iter().filter(|problem| problem.is_error());
        let messages: Vec<_> =
            errors.map(|error| format!("{}: {}", error.summary, error.detail)).collect();
        ready.fail_enclosing_check(messages.join("\n"));
        problems.iter_mut().for_each(|problem| problem.severity = Severity::Warning);
        self.run.report(problems)
    }
}

/// What is known of a data source or an ephemeral resource before it is read.
pub(crate) fn unread(schema: &Schema, config: &Value) -> Value {
    let (plain, marks) = config.unmark_with_paths();
    with_schema_marks(
        schema,
        &object::planned_data_object(&schema.block, &plain).mark_paths(&marks),
    )
}
