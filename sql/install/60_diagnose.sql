CREATE FUNCTION kproducer.diagnose(producer text DEFAULT NULL, topics text[] DEFAULT NULL)
RETURNS TABLE (step text, ok boolean, detail text, hint text)
LANGUAGE c SET search_path = pg_catalog, pg_temp
AS 'MODULE_PATHNAME', 'kproducer_diagnose';
COMMENT ON FUNCTION kproducer.diagnose(text, text[]) IS
    'Checks each step of reaching Kafka and being allowed to publish, and gives the remedy for any that fails';
GRANT EXECUTE ON FUNCTION kproducer.diagnose(text, text[]) TO kproducer_admin;

