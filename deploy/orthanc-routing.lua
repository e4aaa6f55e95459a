-- Forwards each MR study to the node once Orthanc has stopped receiving it.
-- In Orthanc's configuration, list this file under "LuaScripts", and add
--   "DicomModalities": {"dcenode": ["DCENODE", "HOST", 11112]}
-- The study comes again with the node's own results in it, which start nothing, so it ends there.
-- A pull by the node adds nothing to Orthanc, and so forwards nothing.
function OnStableStudy(studyId, tags, metadata)
  for _, series in ipairs(ParseJson(RestApiGet('/studies/' .. studyId .. '/series'))) do
    if series['MainDicomTags']['Modality'] == 'MR' then
      RestApiPost('/modalities/dcenode/store',
                  DumpJson({Resources = {studyId}, Synchronous = false}))
      return
    end
  end
end
