//! Writes keys and values in Hadoop's XML format.

use quick_xml::escape::partial_escape;

/// A Hadoop XML file that reads back as these pairs.
pub fn to_xml(pairs: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>) -> String {
    // A parser would turn a bare carriage return into a line feed.
    let escape = |text: &str| partial_escape(text).replace('\r', "&#13;");
    let mut xml = String::from("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<configuration>\n");
    for (name, value) in pairs {
        let name = format!("<name>{}</name>", escape(name.as_ref()));
        xml += &match escape(value.as_ref()).as_str() {
            // Hadoop ignores an empty element, but not an empty attribute.
            "" => format!("  <property value=\"\">\n    {name}\n"),
            value => format!("  <property>\n    {name}\n    <value>{value}</value>\n"),
        };
        xml += "  </property>\n";
    }
    xml + "</configuration>\n"
}
