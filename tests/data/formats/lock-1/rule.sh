echo rule-41
