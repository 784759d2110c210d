from nodeplan.report.plain import printable as printable
