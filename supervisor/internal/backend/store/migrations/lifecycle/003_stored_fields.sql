-- The tables are unchanged. Bodies have gained fields, such as the workspace's path and an update
-- under way, which an earlier release would drop. This version makes it refuse the store instead.
SELECT 1
