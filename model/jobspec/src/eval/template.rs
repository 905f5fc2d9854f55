//! Quoted templates and heredocs.

use hcl_edit::template::{Directive, Element, Template};

use super::Evaluator;
use crate::source::{At, Fault};
use crate::value::{NODE_WEIGHT, Value};

impl Evaluator<'_> {
    pub(super) fn template(&mut self, template: &Template) -> Result<Value, Fault> {
        // `"${x}"` is `x` itself, whatever its type.
        if let Some(Element::Interpolation(only)) = template.as_single_element() {
            return self.eval(&only.expr);
        }
        let mut text = String::new();
        self.render(template, &mut text)?;
        Ok(Value::Text(text))
    }

    fn render(&mut self, template: &Template, out: &mut String) -> Result<(), Fault> {
        for element in template {
            match element {
                Element::Literal(literal) => {
                    self.budget.spend(NODE_WEIGHT + literal.len()).at(literal)?;
                    out.push_str(literal);
                }
                Element::Interpolation(inner) => {
                    out.push_str(&self.eval(&inner.expr)?.text().at(&inner.expr)?);
                }
                Element::Directive(directive) => {
                    self.deeper(element, |this| this.directive(directive, out))?;
                }
            }
        }
        Ok(())
    }

    fn directive(&mut self, directive: &Directive, out: &mut String) -> Result<(), Fault> {
        match directive {
            Directive::If(choice) if self.condition(&choice.if_expr.cond_expr)? => {
                self.render(&choice.if_expr.template, out)
            }
            Directive::If(choice) => {
                choice.else_expr.iter().try_for_each(|other| self.render(&other.template, out))
            }
            Directive::For(each) => {
                let each = &each.for_expr;
                self.for_each(
                    each.key_var.as_ref(),
                    &each.value_var,
                    &each.collection_expr,
                    |this| this.render(&each.template, out),
                )
            }
        }
    }
}
