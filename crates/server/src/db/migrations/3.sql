-- No table changes. Planned trees have a header now, and the journals of remote states are named
-- after their repository. An older Purlin would misread both, so it must refuse the database.

UPDATE purlin_schema SET version = 3;
